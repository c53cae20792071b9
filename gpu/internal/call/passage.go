package call

import "unsafe"

// passage is a transfer's buffer as the engine sees it, should the bytes go through the host after
// all. It copies them a frame at a time. The engine holds the rank's lock meanwhile, so no copy may
// wait for the program's kernels: the message is withheld until they are over.
//
// Pack and Unpack cannot return an error, and a receiver must not get other bytes than were sent,
// so they panic, which the engine makes the job's failure.
type passage transfer

func (*passage) Run(int) (unsafe.Pointer, int) { return nil, 0 }

// usable leaves a failure for the copies to meet again.
func (p *passage) usable() bool {
	passed, err := p.PassedMarks()
	return passed || err != nil
}

func (p *passage) Pack(dst unsafe.Pointer, i, n int) {
	p.move(dst, i, n, false)
	must(p.GPU.Synchronize(p.Lane.Stream))
}

// Unpack need not wait: the driver has read memory that is not pinned once it has queued the copy.
func (p *passage) Unpack(src unsafe.Pointer, i, n int) { p.move(src, i, n, true) }

func (p *passage) move(host unsafe.Pointer, i, n int, up bool) {
	size := p.message.Type.Size()
	must(p.FollowMarks(p.Lane.Stream))
	must(p.Move(p.dst.Cut(i*size, n*size), unsafe.Slice((*byte)(host), n*size), up))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
