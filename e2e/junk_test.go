package e2e

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

var junkTokens = flag.Int("junk", 2000, "How many distinct tokens TestJunkTokens sends.")

// repeat has some clients do a thing again and again, until the result is called.
func repeat(clients int, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range clients {
		running.Go(func() { wait.Until(do, 0, ctx.Done()) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func TestALoopOnARevokedToken(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--log-level=warn")
	ann, former := w.ann.via(proxy), w.user("@ann").via(proxy)
	former.sees(nodes, "@n-a")
	w.site.Tokens.Revoke(former.config.BearerToken)
	former.comesToSee(patience, nodes, "401")
	before := proxy.Metric("tenantgate_upstream_requests_total")
	for range 200 {
		former.get(nodes).fails(401)
	}
	if asked := proxy.Metric("tenantgate_upstream_requests_total") - before; !(asked <= 50) {
		t.Errorf("the loop caused %v upstream requests", asked)
	}
	defer repeat(16, func() { former.get(nodes) })()
	for range 20 {
		ann.sees(nodes, "@n-a")
	}
}

func TestJunkTokens(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--log-level=warn")
	stranger := w.bearer("").via(proxy)
	var sent atomic.Int64
	var flood sync.WaitGroup
	for range 16 {
		flood.Go(func() {
			for i := sent.Add(1); i <= int64(*junkTokens); i = sent.Add(1) {
				stranger.get(nodes, fmt.Sprint("Authorization: Bearer junk-", i)).fails(401)
			}
		})
	}
	var heap []float64
	for ; sent.Load() < int64(*junkTokens); time.Sleep(100 * time.Millisecond) {
		w.ann.via(proxy).sees(nodes, "@n-a")
		// A new token, from the address that the junk comes from.
		w.user("@ann").via(proxy).sees(nodes, "@n-a")
		heap = append(heap, proxy.Metric("go_memstats_heap_inuse_bytes")/(1<<20))
	}
	flood.Wait()
	if t.Logf("the heap peaked at %.0f MiB", slices.Max(heap)); !(slices.Max(heap) <= 64) {
		t.Error("that is too much")
	}
}

// holdAReview sends a junk token whose review lasts until the result is called.
func (w *world) holdAReview(proxy *cluster.Server, headers ...string) (release func() answer) {
	w.Helper()
	token, asked, finish := w.site.Tokens.IssueSlow()
	answered := make(chan answer, 1)
	go func() { answered <- w.bearer(token).via(proxy).get(nodes, headers...) }()
	select {
	case <-asked:
	case early := <-answered:
		w.Fatalf("the token was never reviewed: %s", early.body)
	}
	return func() answer {
		finish()
		return <-answered
	}
}

func TestNewTokensAreLimitedByAddress(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--max-new-tokens-per-address=1", "--trusted-proxy-cidrs=127.0.0.1/32")
	ann := w.ann.via(proxy)
	ann.sees(nodes, "@n-a")
	const busy, other = "X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.1, 192.0.2.2"
	release := w.holdAReview(proxy, busy)
	w.user("@ann").via(proxy).get(nodes, busy).isOverTheLimit("the address 192.0.2.1 is at the limit of 1 new tokens")
	equal(t, "a known token", ann.get(nodes, busy).names(), "@n-a")
	equal(t, "a new one from elsewhere", w.user("@ann").via(proxy).get(nodes, other).names(), "@n-a")
	release().fails(401)
	equal(t, "a new one afterwards", w.user("@ann").via(proxy).get(nodes, busy).names(), "@n-a")
}

func TestFirstReviewsAreLimited(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--max-new-token-reviews=2", "--trusted-proxy-cidrs=127.0.0.1/32")
	ann := w.ann.via(proxy)
	ann.sees(nodes, "@n-a")
	from := func(host int) string { return fmt.Sprint("X-Forwarded-For: 192.0.2.", host) }
	waiting := make(chan answer, 2)
	wait := func(host int, inFlight float64) {
		ben := w.user("@ben", "@b-team").via(proxy)
		go func() { waiting <- ben.get(nodes, from(host)) }()
		becomes(t, patience, "requests in flight", openRequests(proxy, "short"), inFlight)
	}
	// The first address has had its part, and then the two together have had all.
	first := w.holdAReview(proxy, from(1))
	wait(1, 2)
	second := w.holdAReview(proxy, from(2))
	wait(3, 4)
	for range 10 {
		ann.sees(nodes, "@n-a")
	}
	equal(t, "new tokens answered meanwhile", len(waiting), 0)
	second().fails(401)
	equal(t, "a new token from a third address", (<-waiting).names(), "@n-b")
	becomes(t, patience, "requests in flight", openRequests(proxy, "short"), 2)
	first().fails(401)
	equal(t, "a new token from the first", (<-waiting).names(), "@n-b")
}
