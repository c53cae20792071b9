package p2p

import "context"

// Release lets a transfer go on once its memory is usable. It returns then, or when the
// operation has ended, as by ctx. Meanwhile it lets go of the lock.
func (o *Operation) Release(ctx context.Context, usable func() bool) {
	loop := o.mailbox.post.loop
	look := func() bool {
		ready := usable()
		loop.Lock()
		defer loop.Unlock()
		switch {
		case o.Ready():
		case loop.Interrupted(ctx):
			o.Abandon(loop.Interruption(ctx, o.Describe()))
		case ready:
			o.out.Release()
			o.receive.release()
		}
		return ready || o.Ready()
	}
	loop.Unlocked(func() { loop.Watch(look) })
}

// keep holds a withheld receive's message. Its sender need not wait, since the memory may
// become usable only through what that does next.
func (r *receive) keep(msg *message, order uint64) {
	if r.kept, r.order = msg, order; msg.in != nil {
		msg.in.Buffer()
	}
}

func (r *receive) release() {
	msg := r.kept
	if r.withheld, r.kept = false, nil; msg != nil {
		r.take(msg, r.order)
	}
}
