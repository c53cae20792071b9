package call

import "unsafe"

// passage is a transfer's buffer as the engine sees it, should the bytes go through the host after
// all. It copies them a frame at a time. The engine holds the rank's lock meanwhile, so no copy may
// wait for the program's kernels: a send is withheld until they are over, and a receive is kept on the host.
//
// Pack and Unpack cannot return an error, and a receiver must not get other bytes than were sent,
// so they panic, which the engine makes the job's failure.
type passage transfer

func (*passage) Run(int) (unsafe.Pointer, int) { return nil, 0 }

// readable leaves a failure for Pack to meet again.
func (p *passage) readable() bool {
	passed, err := p.PassedMarks()
	return passed || err != nil
}

// Pack also gives a cancelled receive's bytes back.
func (p *passage) Pack(dst unsafe.Pointer, i, n int) {
	host, at := p.frame(dst, i, n)
	if p.early != nil {
		copy(host, p.early[at:])
		return
	}
	must(p.FollowMarks(p.Lane.Stream))
	must(p.Move(p.dst.Cut(at, len(host)), host, false))
	must(p.GPU.Synchronize(p.Lane.Stream))
}

// Unpack need not wait: the driver has read memory that is not pinned once it has queued the copy.
func (p *passage) Unpack(src unsafe.Pointer, i, n int) {
	host, at := p.frame(src, i, n)
	passed, err := p.PassedMarks()
	if must(err); passed && p.early == nil {
		must(p.Move(p.dst.Cut(at, len(host)), host, true))
	} else {
		p.early = append(p.early, host...) // frames come in order
	}
}

// frame returns the bytes of n elements on the host, and where element i lies in the buffer.
func (p *passage) frame(host unsafe.Pointer, i, n int) (bytes []byte, at int) {
	size := p.message.Type.Size()
	return unsafe.Slice((*byte)(host), n*size), i * size
}

// deliver follows a receive, and returns once the buffer has its bytes.
func (p *passage) deliver() error {
	if len(p.early) == 0 {
		return p.Finish()
	}
	if err := p.AwaitMarks(); err != nil {
		return err
	}
	return p.Stage(p.dst.Cut(0, len(p.early)), p.early, true)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
