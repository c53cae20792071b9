package observe

import "github.com/tutti/tutti/internal/trace"

// Ranks are world ranks here.

func (o *Observer) addBytes(bytes int) {
	if row := o.Current().row; row != nil {
		row.Bytes += int64(bytes)
	} else if o.wholes > 0 {
		if site := o.profile.Locate(); site != nil && site.Wholes > 0 {
			site.Whole.Bytes += int64(bytes)
		}
	}
}

// Sent enters a message of the current call's. Its stream is a communicator, or with trace.NoTag
// an object.
func (o *Observer) Sent(to int, stream uint64, tag, bytes int) {
	o.addBytes(bytes)
	if o.trace != nil {
		o.depart(to, stream, tag, bytes)
	}
}

func (o *Observer) depart(to int, stream uint64, tag, bytes int) {
	span := o.call.span
	if span == nil { // a stream's or a collection's, which may leave after its call
		span = o.Span("message", "send", "")
		defer o.EndSpan(span)
	}
	o.trace.Sent(span, trace.Route{From: o.rank, To: to, Stream: stream, Tag: tag}, bytes)
}

// Broadcast is Sent for a message that goes down a tree to the objects of all members.
func (o *Observer) Broadcast(members []int, object uint64, bytes int) {
	o.addBytes(bytes * len(members))
	if o.trace == nil {
		return
	}
	if o.call.span == nil {
		o.call.span = o.Span("message", "send", "")
		defer func() {
			o.EndSpan(o.call.span)
			o.call.span = nil
		}()
	}
	for _, to := range members {
		o.depart(to, object, trace.NoTag, bytes)
	}
}

// Batch counts a stream's calls, which are too short to be counted one by one. It does nothing
// for nil.
func (o *Observer) Batch(call, method string, calls, bytes int) {
	if o.Profiling() {
		row := o.profile.Unsited(call, method)
		row.Count, row.Bytes = row.Count+int64(calls), row.Bytes+int64(bytes)
	}
}

// Received enters a message that a receive has matched or a handler is given. With the zero
// subject, it enters one that is dropped.
func (o *Observer) Received(s Subject, from int, stream uint64, tag, bytes int) {
	if o.heard = from; s.row != nil {
		s.row.Bytes += int64(bytes)
	}
	if o.trace != nil {
		o.trace.Received(s.span, trace.Route{From: from, To: o.rank, Stream: stream, Tag: tag}, bytes)
	}
}

// Took is Received for the current call, which has been Idle. It does nothing for nil.
func (o *Observer) Took(from int, stream uint64, tag, bytes int) {
	if o != nil {
		o.Received(o.call.Subject, from, stream, tag, bytes)
	}
}

// Retract takes back a message that never left, or with received one that is left for another
// receive. It does nothing for nil.
func (o *Observer) Retract(s Subject, received bool) {
	if o.Tracing() {
		o.trace.Retract(s.span, received)
	}
}

// EnterRequest is Enter for a call that starts a transfer. Its row has the time of the call, and
// its span lasts until EndRequest.
func (o *Observer) EnterRequest(name, detail string, bytes int) {
	if o.trace == nil {
		o.Enter(name, detail, bytes)
		return
	}
	c := o.count(name, bytes)
	c.span = o.trace.Begin(trace.Label{Category: "request", Name: name, Detail: detail, Lane: trace.Requests}, o.Now())
	o.become(c)
}

// LeaveRequest is Leave for such a call.
func (o *Observer) LeaveRequest() {
	o.call.span = nil
	o.Leave()
}

// EndRequest does nothing for nil.
func (o *Observer) EndRequest(s Subject) {
	if o != nil {
		o.EndSpan(s.span)
	}
}

// BeginHandler is Begin for a handler of so many messages.
func (o *Observer) BeginHandler(method, group string, messages int) (c Call) {
	if o.profile != nil {
		c.row, c.stalled = o.profile.Unsited("handler", method), o.stalled
		c.row.Count += int64(messages)
		c = o.sample(c, false)
	}
	c.span = o.Span("handler", method, group)
	return c
}
