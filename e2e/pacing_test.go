package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// repeat has some clients do a thing again and again, until the result is called.
func repeat(clients int, pause time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range clients {
		running.Go(func() { wait.Until(do, pause, ctx.Done()) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// internal/fair tests the timing. This shows who stands in line, by a wait that would be seconds long.
func TestPacing(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--fair-requests-per-user=1", "--paced-requests-per-second=1")
	const stalled = 6
	// One stalled request uses up the share, and each of the others holds the line for a second.
	waits := func(who *actor, path string) bool {
		t.Helper()
		for range stalled {
			end, _ := who.stall(proxy, "")
			defer end()
		}
		started := time.Now()
		equal(t, "the status", who.status(path).code, 200)
		return time.Since(started) > 2*time.Second
	}
	settle := func() { becomes(t, patience, "requests in flight", openRequests(proxy, "short"), 0) }
	ann := w.ann.via(proxy)
	equal(t, "alone, Ann waits", waits(ann, nodes), false)
	settle()

	// Ben's watches come and go, which the count of short requests does not see.
	ben := w.ben.via(proxy)
	ben.status(nodes + "?watch=1")
	defer repeat(1, 100*time.Millisecond, func() { ben.status(nodes + "?watch=1") })()
	equal(t, "beside Ben, she waits", waits(ann, nodes), true)
	settle()
	equal(t, "her watch waits behind her requests", waits(ann, nodes+"?watch=1"), false)
	settle()
	equal(t, "an administrator waits", waits(w.user("@root", "platform").via(proxy), "/version"), false)

	// Were an open watch still in flight, each of these would hold the line for a second.
	started := time.Now()
	for range stalled {
		ann.watch(nodes + "?watch=1")
		ann.watch(namespaces + "/@a-1/pods?watch=1")
	}
	equal(t, "watches wait for those that are open", time.Since(started) > (stalled-1)*time.Second, false)
}

func TestAUserWhoNeverPausesGoesFewAbreast(t *testing.T) {
	w := newWorld(t)
	for abreast, waits := range map[string]bool{"1": true, "8": false} {
		proxy := w.site.replica(t, "--sustained-requests-per-user="+abreast, "--paced-requests-per-second=1")
		ann, ben := w.ann.via(proxy), w.ben.via(proxy)
		ben.status(nodes + "?watch=1")
		stop := repeat(1, 100*time.Millisecond, func() { ben.status(nodes + "?watch=1") })
		ann.stall(proxy, "")
		time.Sleep(200 * time.Millisecond)
		// Each of these holds a place for a second.
		for range 4 {
			ann.stall(proxy, "")
		}
		started := time.Now()
		ann.sees(nodes, "@n-a")
		equal(t, abreast+" abreast, Ann waits", time.Since(started) > 2*time.Second, waits)
		stop()
	}
}

func TestALongLineRefuses(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--fair-requests-per-user=1", "--max-paced-wait=1ms", "--log-level=warn")
	ann, ben := w.ann.via(proxy), w.ben.via(proxy)
	defer repeat(1, 100*time.Millisecond, func() { ben.sees(nodes, "@n-b") })()
	stop := repeat(5, 5*time.Millisecond, func() { ann.get(nodes) })
	defer stop()
	var last answer
	becomes(t, patience, "one more request", func() int {
		last = ann.get(nodes)
		return last.code
	}, 429)
	last.isOverTheLimit("may take over 1ms")
	stop()
	ann.comesToSee(patience, nodes, "@n-a")
}
