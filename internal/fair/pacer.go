package fair

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/ptr"
)

const (
	// activeFor is how long after a party's request we take it to be still there.
	activeFor = time.Second
	// sustainedAfter is how long a line must have had no idle moment to be more than a burst.
	sustainedAfter = 100 * time.Millisecond
	// costMemory is about how many requests a line's usual cost looks back on.
	costMemory = 8
)

// Pacer makes a party that sends much stand in line. A cap alone would not do:
// one high enough for an honest burst lets a flood fill the API server.
type Pacer struct {
	// Share is how many requests a line may have in flight. Past it they go in single file.
	Share int
	// Abreast is how many go side by side from a line that is within its share but never idle.
	Abreast int
	// Rate is how many a second start from one place at the least, so that slow requests do not stall a line.
	Rate int
	// Rest is how many times its own duration a single file pauses after each request, as far as Rate allows.
	Rest int
	// MaxWait, unless zero, refuses a request that is likely to stand in line for longer. One that was let in keeps its place.
	MaxWait time.Duration
	// Strict goes by the Share alone: it paces a party even when no other is there to gain from it.
	Strict bool

	mu    sync.Mutex
	lines map[Line]*line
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
	front   *semaphore.Weighted
	waiting atomic.Int64
	// cost is a moving average, or nil until a request has stated its own.
	cost atomic.Pointer[float64]
}

// usualCost stands for a request's until that is known.
func (l *line) usualCost() float64 { return ptr.Deref(l.cost.Load(), 1) }

// note may lose one of two costs that come at once, which an estimate can bear.
func (l *line) note(cost float64) {
	usual := ptr.Deref(l.cost.Load(), cost)
	l.cost.Store(new(usual + (cost-usual)/costMemory))
}

// Await returns when the request may start. With no error, the turn must be ended.
func (p *Pacer) Await(ctx context.Context, name Line) (*Turn, error) {
	turn := &Turn{pacer: p, name: name}
	if paced := p.enter(turn); !paced {
		return turn, nil
	}
	if err := turn.wait(ctx); err != nil {
		turn.End()
		return nil, err
	}
	return turn, nil
}

// timeFor is the longest that requests of some cost may hold a place.
func (p *Pacer) timeFor(cost float64) time.Duration {
	return time.Duration(cost * float64(time.Second) / float64(p.Rate))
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
		p.lines = map[Line]*line{}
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

func (p *Pacer) leave(t *Turn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.line.inFlight--; t.line.inFlight == 0 {
		delete(p.lines, t.name)
	}
}
