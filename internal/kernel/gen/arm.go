package main

import (
	"bytes"
	"flag"
	"fmt"
	"regexp"
	"strings"

	"github.com/tutti/tutti/internal/kernel/gen/neon"
)

var arm = flag.String("arm64", "", "the files to write for arm64, without .go and .s")

var parameterName = regexp.MustCompile(`out|echo|left|right|bytes|inputs`)

// writeNEON gives each routine its form for arm64.
func writeNEON(all []routine) {
	var stubs, rows bytes.Buffer
	var text strings.Builder
	emitted := map[string]bool{}
	for _, r := range all {
		r.list(&rows, neon.Step, "NEON")
		if !emitted[r.name] {
			emitted[r.name] = true
			text.WriteString(neon.Text(r.name, parameterName.FindAllString(r.signature(), -1)))
			fmt.Fprintf(&stubs, "func %sNEON%s\n", r.name, r.signature())
		}
	}
	write(*arm+".s", []byte(generated+"\n#include \"textflag.h\"\n"+text.String()))
	writeGo(*arm+".go", fmt.Appendf(nil, generated+listing+"%s", &rows, &stubs))
}
