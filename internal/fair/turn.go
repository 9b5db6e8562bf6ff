package fair

import (
	"sync"
	"time"
)

// maxCost bounds how long one request can hold up its line.
const maxCost = 20

// Turn is one request's place with a Pacer. A nil one is that of a request which is never paced.
type Turn struct {
	pacer *Pacer
	name  Line
	line  *line
	// modest is true for a request within the share.
	modest bool
	ended  sync.Once

	began time.Time
	cost  int64
	habit habit
	// next lets the next in line start. It is nil for a request that did not stand in line.
	next *time.Timer
}

func (t *Turn) begin(h habit) {
	t.began, t.cost, t.habit = time.Now(), max(1, t.line.cost.Load()), h
	t.next = time.AfterFunc(t.remaining(), sync.OnceFunc(func() { <-t.line.front }))
}

// remaining is how much longer the request may hold up its line.
func (t *Turn) remaining() time.Duration {
	return t.pacer.timeFor(t.cost, t.habit) - time.Since(t.began)
}

// Costs says how many requests to the API server this one stands for. It may hold its line for as long as those would.
func (t *Turn) Costs(requests int) {
	if t == nil {
		return
	}
	t.cost = int64(min(max(1, requests), maxCost))
	t.line.cost.Store(t.cost)
	if t.next != nil {
		t.next.Reset(t.remaining())
	}
}

// End may be called more than once.
func (t *Turn) End() {
	if t == nil {
		return
	}
	t.ended.Do(func() {
		t.pacer.leave(t)
		if t.next != nil {
			t.next.Reset(min(t.remaining(), time.Duration(t.pacer.Rest)*time.Since(t.began)))
		}
	})
}
