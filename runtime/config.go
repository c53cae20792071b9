package runtime

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tutti/tutti/internal/engine"
	"github.com/tutti/tutti/internal/launch/control"
	"github.com/tutti/tutti/internal/transport/shm"
)

// Option adjusts a [Run].
type Option func(*config)

// Ranks sets how many goroutine ranks to run, from 1, the default, to 4,096. A
// launcher's rank count overrides it.
func Ranks(n int) Option { return func(c *config) { c.ranks = n } }

// Logger sets where the library logs, instead of [slog.Default].
func Logger(l *slog.Logger) Option { return func(c *config) { c.log = l } }

// WarnAfter sets how long a call may wait before it logs for which ranks, and by
// when a deadlock is an [ErrDeadlock], instead of 30 seconds. TUTTI_WARN_AFTER overrides it.
func WarnAfter(d time.Duration) Option { return func(c *config) { c.warnAfter = d } }

// Grace sets how long ranks have to save their work once one has failed, instead of 30
// seconds. It does not limit a shutdown; see [Run]. TUTTI_GRACE overrides it.
func Grace(d time.Duration) Option { return func(c *config) { c.grace = d } }

// MPIComm makes the world the ranks of one of the program's own MPI
// communicators, given by its C handle. Only those ranks call [Run].
func MPIComm(handle uintptr) Option { return func(c *config) { c.adopt = &handle } }

// config is what the options and the environment ask for.
type config struct {
	ranks      int
	log        *slog.Logger
	warnAfter  time.Duration
	grace      time.Duration
	queueLimit int
	adopt      *uintptr
	choice     engine.Choice
	tracePath  string
	profile    bool
}

func configure(opts []Option) (*config, error) {
	c := &config{ranks: 1, warnAfter: 30 * time.Second, grace: control.DefaultGrace, tracePath: os.Getenv("TUTTI_TRACE")}
	for _, opt := range opts {
		opt(c)
	}
	if c.ranks < 1 || c.ranks > shm.MaxRanks {
		return nil, fmt.Errorf("there can be 1 to %d goroutine ranks, not %d", shm.MaxRanks, c.ranks)
	}
	if c.grace < 0 {
		return nil, fmt.Errorf("the grace cannot be negative, as %v is", c.grace)
	}
	if c.log == nil {
		c.log = slog.Default()
	}
	if value := strings.TrimSpace(os.Getenv("TUTTI_LOG")); value != "" {
		var level slog.Level
		if level.UnmarshalText([]byte(value)) != nil {
			return nil, fmt.Errorf("TUTTI_LOG is %q; the valid values are debug, info, warn, error", value)
		}
		c.log = slog.New(atLevel{c.log.Handler(), level})
	}
	if value := strings.TrimSpace(os.Getenv("TUTTI_QUEUE_LIMIT")); value != "" {
		bytes, err := humanize.ParseBytes(value)
		if err != nil || bytes == 0 || bytes > math.MaxInt {
			return nil, fmt.Errorf("TUTTI_QUEUE_LIMIT is %q; give a size, such as 512MiB", value)
		}
		c.queueLimit = int(bytes)
	}
	if value := strings.TrimSpace(os.Getenv("TUTTI_WARN_AFTER")); value != "" {
		d, err := time.ParseDuration(value)
		if err != nil || d <= 0 {
			return nil, fmt.Errorf("TUTTI_WARN_AFTER is %q; give a positive duration with its unit, such as 10s or 2m", value)
		}
		c.warnAfter = d
	}
	switch value := strings.TrimSpace(os.Getenv("TUTTI_PROFILE")); strings.ToLower(value) {
	case "1", "true", "on", "yes":
		c.profile = true
	case "", "0", "false", "off", "no":
	default:
		return nil, fmt.Errorf("TUTTI_PROFILE is %q; give 1 or 0", value)
	}
	var err error
	if c.grace, err = control.ReadGrace(c.grace); err != nil {
		return nil, err
	}
	if c.choice, err = engine.ReadChoice(); err != nil {
		return nil, err
	}
	return c, nil
}

func badSetting(cause error) error {
	return &Error{Kind: ErrArgument, Call: "Run", Detail: "bad setting", Cause: cause}
}

// atLevel overrides the level of a handler, which slog has no means to do.
type atLevel struct {
	slog.Handler
	level slog.Level
}

func (h atLevel) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h atLevel) WithAttrs(attrs []slog.Attr) slog.Handler {
	return atLevel{h.Handler.WithAttrs(attrs), h.level}
}
