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
	// Rate is how many a second start from a single file at the least, so that slow requests do not stall it.
	// AbreastRate is the same for those that go abreast.
	Rate, AbreastRate int
	// Rest is how many times its own duration a single file pauses after each request, as far as Rate allows.
	Rest int
	// MaxWait, unless zero, is how long a request may stand in line. One that is likely to stand longer gets its 429 at once.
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
	front   *semaphore.Weighted
	waiting atomic.Int64
	// costs adds up those of the requests that have stated one, and stated counts them.
	costs, stated atomic.Int64
}

// usualCost stands for a request's until that is known.
func (l *line) usualCost() float64 {
	return max(1, float64(l.costs.Load())/float64(max(1, l.stated.Load())))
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

// perSecond is the least rate of one place at the front of a turn's line.
func (p *Pacer) perSecond(t *Turn) float64 {
	if t.modest {
		return float64(p.AbreastRate) / float64(p.Abreast)
	}
	// A client can build a habit on purpose, so one is good for no more than going abreast.
	return max(float64(p.Rate), min(2*p.habitOf(t.name).perSecond(), float64(p.AbreastRate)))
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
