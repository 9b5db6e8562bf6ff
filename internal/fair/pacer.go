package fair

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/lru"
)

const (
	// activeFor is how long after a party's request we take it to be still there.
	activeFor = time.Second
	// sustainedAfter is how long a line must have had no idle moment to be more than a burst.
	sustainedAfter = 100 * time.Millisecond
	maxHabits      = 10_000
)

// Pacer makes a party that sends much stand in line. A cap alone would not do:
// one high enough for an honest burst lets a flood fill the API server.
type Pacer struct {
	// Share is how many requests a line may have in flight. Past it they go in single file.
	Share int
	// Abreast is how many go side by side from a line that is within its share but never idle.
	Abreast int
	// Rate is how many a second start from a line at the least, so that a slow request does not stall it.
	Rate int
	// Rest is how many times its own duration a single file pauses after each request, as far as Rate allows.
	Rest int
	// MaxWait, unless zero, refuses a request with 429 if those before it may take longer.
	MaxWait time.Duration
	// Strict goes by the Share alone: it paces a party even when no other is there to gain from it, and whatever its habit.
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
	inFlight  int
	busySince time.Time
	// front has Abreast places for those whose turn it is. Its waiters are served in order.
	front *semaphore.Weighted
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
	if err := turn.wait(ctx); err != nil {
		turn.End()
		return nil, err
	}
	return turn, nil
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
		t.line = &line{busySince: time.Now(), front: semaphore.NewWeighted(int64(p.Abreast))}
		p.lines[t.name] = t.line
	}
	t.line.inFlight++
	if t.modest = t.line.inFlight <= p.Share; t.modest {
		p.notice(t.name.Party)
	}
	if p.Strict {
		return !t.modest
	}
	return (!t.modest || time.Since(t.line.busySince) > sustainedAfter) && time.Since(p.besides(t.name.Party).at) < activeFor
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
