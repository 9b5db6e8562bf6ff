package limit

import (
	"log/slog"
	"maps"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The guard acts at these percentages of its limit. The rest is for garbage, socket buffers and the program itself.
const (
	refuseHeavy = 45
	shedHeavy   = 55
	shedAnyone  = 70
)

const (
	samplePeriod = 50 * time.Millisecond
	// Busy is the weight of a short request, and of a stream whose client is not reading. An idle stream weighs 1.
	Busy = 16
	// light is the most that a party may weigh and be left alone.
	light = 8 * Busy
)

// Request is an open request, as the guard knows it.
type Request struct {
	// Weight is a rough rank of how much the request holds. It only decides who goes first.
	Weight func() int
	// End must not block.
	End func(cause error)
}

// MemoryGuard keeps the process under a limit. It measures the whole, and keeps no account of the parts.
type MemoryGuard struct {
	limit int64
	// measure returns the memory in use as of the last collection.
	measure func() int64
	collect func()

	mu       sync.Mutex
	parties  map[string]sets.Set[*Request]
	percent  int64
	sampling bool
}

// NewMemoryGuard returns a guard for a limit in bytes. If the limit is not above zero, the guard admits everything.
func NewMemoryGuard(limit int64) *MemoryGuard {
	return &MemoryGuard{limit: limit, measure: inUse, collect: runtime.GC, parties: map[string]sets.Set[*Request]{}}
}

func inUse() (bytes int64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64()) //nolint:gosec // No process is that large.
}

// Admit fails with 429, or else holds the request until done is called. End is never called after that.
func (g *MemoryGuard) Admit(party string, request *Request) (done func(), err error) {
	if g.limit <= 0 {
		return func() {}, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.percent >= shedAnyone || g.percent >= refuseHeavy && weigh(g.parties[party]) >= light {
		return nil, errShortOfMemory(party)
	}
	if g.parties[party] == nil {
		g.parties[party] = sets.New[*Request]()
	}
	g.parties[party].Insert(request)
	if !g.sampling {
		g.sampling = true
		go g.sample()
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.parties[party].Delete(request)
		if len(g.parties[party]) == 0 {
			delete(g.parties, party)
		}
	}, nil
}

func errShortOfMemory(party string) error {
	return apierrors.NewTooManyRequests("tenantgate is short of memory, and takes no more from "+party+" for now", 1)
}

func weigh(requests sets.Set[*Request]) (weight int) {
	for request := range requests {
		weight += request.Weight()
	}
	return weight
}

// sample runs for as long as a request is open.
func (g *MemoryGuard) sample() {
	var collected time.Time
	percent := func() int64 { return g.measure() * 100 / g.limit }
	// A measurement can still include what a heavy party has just let go. So light parties are shed only if memory is
	// still short at the sample after one that found no heavy party.
	var ended, onlyLightLeft bool
	for open := true; open; {
		time.Sleep(samplePeriod)
		// Only a collection shows what has been freed.
		if percent() >= refuseHeavy && (ended || onlyLightLeft || time.Since(collected) > time.Second) {
			g.collect()
			collected = time.Now()
		}
		g.mu.Lock()
		g.percent = percent()
		ended = g.percent >= shedHeavy && g.shed(onlyLightLeft && g.percent >= shedAnyone)
		onlyLightLeft = g.percent >= shedAnyone && !g.hasHeavyParty()
		open = len(g.parties) > 0
		if !open {
			g.sampling, g.percent = false, 0
		}
		g.mu.Unlock()
	}
}

func (g *MemoryGuard) hasHeavyParty() bool {
	for _, requests := range g.parties {
		if weigh(requests) > light {
			return true
		}
	}
	return false
}

// shed ends a quarter of all weight: the heaviest requests of the heaviest parties.
func (g *MemoryGuard) shed(lightToo bool) (ended bool) {
	weights := map[string]int{}
	due := 0
	for party, requests := range g.parties {
		weights[party] = weigh(requests)
		due += weights[party]
	}
	due = (due + 3) / 4
	for _, party := range slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return weights[b] - weights[a]
	}) {
		if due <= 0 || weights[party] <= light && !lightToo {
			break
		}
		slog.Warn("short of memory, so some requests are ended", "of", party, "percentOfLimit", g.percent)
		for _, request := range slices.SortedFunc(maps.Keys(g.parties[party]), func(a, b *Request) int {
			return b.Weight() - a.Weight()
		}) {
			if due > 0 {
				due -= request.Weight()
				ended = true
				request.End(errShortOfMemory(party))
			}
		}
	}
	return ended
}
