package observe

// Finding a call's row takes a good part of a short call's time. So a call that sends or
// receives only leaves its name on entry, and is counted once its message has gone or while it
// waits for one. Meanwhile it is the observer's current call: it holds the lock.

type current struct {
	call Call
	// uncounted names the call until it has a row. A collective also leaves its size and algorithm.
	uncounted, algorithm string
	bytes                int
	// unfinished says that Leave has work to do.
	unfinished bool
	// careful is how many calls are to be counted on entry, in the hope of one that is due for timing.
	careful int
}

const carefulCalls = 8

// Enter is Begin for the current call. Leave ends it.
func (o *Observer) Enter(name, detail string, bytes int) {
	if o.uncounted, o.unfinished = name, true; o.careful > 0 || bytes >= AlwaysTimed {
		o.enterCarefully(detail, bytes)
	}
}

// EnterCollective is Enter with Describe, in a Run that is not traced.
func (o *Observer) EnterCollective(name string, bytes int, algorithm string) {
	o.bytes, o.algorithm = bytes, algorithm
	o.Enter(name, "", bytes)
}

func (o *Observer) enterCarefully(detail string, bytes int) {
	if o.trace == nil {
		o.careful = max(o.careful-1, 0)
	}
	o.become(o.Begin(o.uncounted, detail, bytes))
}

func (o *Observer) become(c Call) {
	if o.algorithm != "" && c.row != nil {
		c.row.Bytes, c.row.Meets = c.row.Bytes+int64(o.bytes), true
		c.row.Ran(o.algorithm)
	}
	o.call, o.uncounted, o.algorithm, o.bytes, o.unfinished = c, "", "", 0, c.began != untimed || c.span != nil
}

// Idle says that the current call, if any, has time to spare. It does nothing for nil.
func (o *Observer) Idle() {
	if o != nil && o.uncounted != "" {
		o.countLate()
	}
}

func (o *Observer) countLate() {
	site := o.profile.Locate()
	if site != nil && o.open == 0 {
		if row := site.Usual(o.uncounted, o.algorithm); row != nil {
			row.Bytes += int64(o.bytes)
			o.call.row, o.call.stalled, o.uncounted, o.algorithm, o.bytes, o.unfinished = row, o.stalled, "", "", 0, false
			return
		}
	}
	c := o.find(site, o.uncounted)
	switch {
	case c.row == nil || c.stalled == step:
	case o.open > 0:
		c = o.time(c, true)
	case !c.row.Skips():
		if o.careful = carefulCalls; c.row.Rare() { // most of it is better than none
			c = o.time(c, false)
		}
	}
	o.become(c)
}

// Leave ends the current call.
func (o *Observer) Leave() {
	if o.unfinished {
		o.finish()
	}
	o.call.row = nil
}

func (o *Observer) finish() {
	if o.Idle(); o.unfinished {
		o.End(o.call)
		o.call, o.unfinished = Call{}, false
	}
}

// Current returns the subject of the current call. It is zero if there is none, and for nil.
func (o *Observer) Current() (s Subject) {
	if o != nil {
		s = o.subject()
	}
	return s
}

func (o *Observer) subject() Subject {
	o.Idle()
	return o.call.Subject
}

// Suspend returns the current call, which is about to give up the lock, and leaves none.
func (o *Observer) Suspend() (c Call) {
	o.Idle()
	c, o.call, o.unfinished = o.call, Call{}, false
	return c
}

// Continue undoes Suspend.
func (o *Observer) Continue(c Call) { o.call, o.unfinished = c, c.row != nil || c.span != nil }
