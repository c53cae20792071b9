package runtime

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheEnvironmentOverridesWarnAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{"": time.Hour, "250ms": 250 * time.Millisecond, "2m": 2 * time.Minute} {
		t.Setenv("TUTTI_WARN_AFTER", value)
		c, err := configure([]Option{WarnAfter(time.Hour)})
		require.NoError(t, err)
		require.Equal(t, want, c.warnAfter)
	}
	for _, value := range []string{"soon", "10", "0", "-1s"} {
		t.Setenv("TUTTI_WARN_AFTER", value)
		_, err := configure(nil)
		require.ErrorContains(t, err, `TUTTI_WARN_AFTER is "`+value+`"; give a positive duration`)
	}
}
