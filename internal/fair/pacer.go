package fair

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
)

const (
	// activeFor is how long after a party's request we take it to be still there.
	activeFor = time.Second
	maxHabits = 10_000
)

// Pacer puts a party that has too many requests in flight into single file. A cap alone would not do:
// one high enough for an honest burst lets a flood fill the API server.
type Pacer struct {
	// Share is how many requests a line may have in flight side by side.
	Share int
	// Rate is how many a second start from a line at the least, so that a slow request does not stall it.
	Rate int
	// Rest is how many times its own duration a line pauses after each request, as far as Rate allows.
	Rest int
	// MaxWait, unless zero, refuses a request with 429 if those before it may take longer.
	MaxWait time.Duration
	// Strict paces a party even when no other is there to gain from it, and whatever its habit.
	Strict bool

	mu     sync.Mutex
	lines  map[Line]*line
	habits *lru.Cache
	// modest are the last two parties that sent a request within their share, the latest first.
	modest [2]sighting
}

// Line names one of a party's lines. Streams have their own, so that a thousand watches
// that reconnect do not hold up the renewal of a lease.
type Line struct {
	Party   string
	Streams bool
}

type sighting struct {
	party string
	at    time.Time
}

type line struct {
	inFlight int
	// front is full while a paced request has its turn. Its waiters are served in order.
	front chan struct{}
	// cost is that of the last request, and stands for the next one's until that is known.
	cost atomic.Int64
	// booked adds up the costs of the waiters, as they stood when each came.
	booked atomic.Int64
}

// Await returns when the request may start. With no error, the turn must be ended.
func (p *Pacer) Await(ctx context.Context, name Line) (*Turn, error) {
	turn := &Turn{pacer: p, name: name, cost: 1}
	if paced := p.enter(turn); !paced {
		return turn, nil
	}
	cost := max(1, turn.line.cost.Load())
	ahead := turn.line.booked.Add(cost) - cost
	defer turn.line.booked.Add(-cost)
	if p.MaxWait > 0 && p.timeFor(ahead, p.habitOf(name)) > p.MaxWait {
		turn.End()
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("the requests of %s that are waiting may take over %s", name.Party, p.MaxWait), 1)
	}
	select {
	case turn.line.front <- struct{}{}:
		turn.begin(p.habitOf(name))
		return turn, nil
	case <-ctx.Done():
		turn.End()
		return nil, ctx.Err()
	}
}

// timeFor is the longest that requests of some cost in all may hold up a line.
func (p *Pacer) timeFor(cost int64, h habit) time.Duration {
	rate := float64(p.Rate)
	return time.Duration(float64(cost) * float64(time.Second) / min(max(rate, 2*h.perSecond()), maxHabitGain*rate))
}

// Notice says that a party which is never paced is there.
func (p *Pacer) Notice(party string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notice(party)
}

func (p *Pacer) notice(party string) { p.modest = [2]sighting{{party, time.Now()}, p.besides(party)} }

func (p *Pacer) besides(party string) sighting {
	if p.modest[0].party == party {
		return p.modest[1]
	}
	return p.modest[0]
}

func (p *Pacer) enter(t *Turn) (paced bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lines == nil {
		p.lines, p.habits = map[Line]*line{}, lru.New(maxHabits)
	}
	if t.line = p.lines[t.name]; t.line == nil {
		t.line = &line{front: make(chan struct{}, 1)}
		p.lines[t.name] = t.line
	}
	t.line.inFlight++
	if t.modest = t.line.inFlight <= p.Share; t.modest {
		p.notice(t.name.Party)
		return false
	}
	return p.Strict || time.Since(p.besides(t.name.Party).at) < activeFor
}

func (p *Pacer) habitOf(name Line) habit {
	stored, _ := p.habits.Get(name)
	h, _ := stored.(habit)
	return h
}

func (p *Pacer) leave(t *Turn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.line.inFlight--; t.line.inFlight == 0 {
		delete(p.lines, t.name)
	}
	if t.modest && !p.Strict {
		p.habits.Add(t.name, p.habitOf(t.name).with(t.cost))
	}
}
