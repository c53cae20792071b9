package schedule

import "fmt"

// String returns "src", "dst" or "work".
func (b Buffer) String() string {
	if b <= Work {
		return [...]string{"src", "dst", "work"}[b]
	}
	return fmt.Sprintf("buffer(%d)", uint8(b))
}

// String writes the step as an assignment, with + for the op, as in
// "dst[0:4] = src[0:4] + recv(1)" or "send(1, dst[0:4])".
func (s Step) String() string {
	at := func(p Place) string { return fmt.Sprintf("%v[%d:%d]", p.Buffer, p.Offset, p.Offset+s.Count) }
	switch {
	case s.Action == Send && s.Count == 0:
		return fmt.Sprintf("send(%d)", s.Peer)
	case s.Action == Send:
		return fmt.Sprintf("send(%d, %s)", s.Peer, at(s.From))
	case s.Action == Recv && s.Count == 0:
		return fmt.Sprintf("recv(%d)", s.Peer)
	case s.Action == Recv:
		return fmt.Sprintf("%s = recv(%d)", at(s.To), s.Peer)
	case s.Action == RecvLeft:
		return fmt.Sprintf("%s = recv(%d) + %s", at(s.To), s.Peer, at(s.From))
	case s.Action == RecvRight:
		return fmt.Sprintf("%s = %s + recv(%d)", at(s.To), at(s.From), s.Peer)
	case s.Action == Copy:
		return fmt.Sprintf("%s = %s", at(s.To), at(s.From))
	case s.Action == Combine:
		return fmt.Sprintf("%s = %s + %s", at(s.To), at(s.From), at(s.With))
	}
	return fmt.Sprintf("action(%d)", uint8(s.Action))
}
