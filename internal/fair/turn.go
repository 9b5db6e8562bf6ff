package fair

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	cost  float64
	// next lets the next in line start. It is nil for a request that did not stand in line.
	next *time.Timer
}

// wait stands in line. A request within the share takes one place at the front, and any other takes them all.
func (t *Turn) wait(ctx context.Context) error {
	p, places := t.pacer, int64(1)
	if !t.modest {
		places = int64(p.Abreast)
	}
	ahead := t.line.waiting.Add(1) - 1
	defer t.line.waiting.Add(-1)
	if p.MaxWait > 0 && p.timeFor(float64(ahead)*t.line.usualCost()) > p.MaxWait {
		return apierrors.NewTooManyRequests(fmt.Sprintf("the requests of %s that are waiting may take over %s", t.name.Party, p.MaxWait), 1)
	}
	if err := t.line.front.Acquire(ctx, places); err != nil {
		return err
	}
	t.began, t.cost = time.Now(), t.line.usualCost()
	t.next = time.AfterFunc(t.remaining(), sync.OnceFunc(func() { t.line.front.Release(places) }))
	return nil
}

// remaining is how much longer the request may hold up its line.
func (t *Turn) remaining() time.Duration { return t.pacer.timeFor(t.cost) - time.Since(t.began) }

// Costs says how many requests to the API server this one stands for. It may hold its line for as long as those would.
func (t *Turn) Costs(requests int) {
	if t == nil {
		return
	}
	t.cost = float64(min(max(1, requests), maxCost))
	t.line.note(t.cost)
	if t.next != nil {
		t.next.Reset(t.remaining())
	}
}

// Paced reports a request that stood in line.
func (t *Turn) Paced() bool { return t != nil && t.next != nil }

// End may be called more than once.
func (t *Turn) End() {
	if t == nil {
		return
	}
	t.ended.Do(func() {
		t.pacer.leave(t)
		if t.next != nil {
			t.next.Reset(min(t.remaining(), t.rest()))
		}
	})
}

// rest is the pause after a request, which only a single file makes.
func (t *Turn) rest() time.Duration {
	if t.modest {
		return 0
	}
	return time.Duration(t.pacer.Rest) * time.Since(t.began)
}
