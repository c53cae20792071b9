package p2p

import (
	"fmt"
	"strings"

	"github.com/tutti/tutti/internal/engine/comm"
	"github.com/tutti/tutti/internal/engine/diagnose"
	"github.com/tutti/tutti/internal/engine/match"
)

// Of the messages that no receive has taken, so many are looked at and so many are named.
const nearMatchesSought, nearMatchesNamed = 4096, 3

// Particulars implements progress.Particular.
func (o *Operation) Particulars() diagnose.Particulars {
	if r := &o.receive; !r.done {
		return diagnose.Particulars{Tag: spell(r.wanted.Tag, "AnyTag"), Unreceived: o.mailbox.nearMatches(r.wanted)}
	}
	return diagnose.Particulars{Tag: spell(int(o.out.Header.Shape), "")}
}

// nearMatches names messages that differ from what a receive wants in just one of sender,
// tag and communicator.
func (m *Mailbox) nearMatches(wanted match.Address) string {
	var named []string
	sought := 0
	look := func(in *Mailbox, where string) {
		for _, a := range in.unexpected.All() {
			if sought++; sought > nearMatchesSought || len(named) == nearMatchesNamed {
				return
			}
			sender, tag := wanted.Rank == match.Any || wanted.Rank == a.Rank, wanted.Tag == match.Any || wanted.Tag == a.Tag
			if sender && tag || in == m && (sender || tag) {
				named = append(named, fmt.Sprintf("tag %d from rank %d%s", a.Tag, a.Rank, where))
			}
		}
	}
	look(m, "")
	for c := range m.post.comms.All() {
		if other, ok := c.Part(comm.Messages).(*Mailbox); ok && other != m && c.Opened() {
			look(other, " on "+c.Name())
		}
	}
	return strings.Join(named, ", ")
}
