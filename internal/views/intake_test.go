package views

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/wire"
)

func feedOf(parties ...string) *feed {
	f := newFeed(0)
	f.encoding = wire.JSON
	for _, party := range parties {
		f.join(0, []string{""}, fair.NewLedger(1<<30, 1, "bytes").Open(fair.Account{Name: party}))
	}
	return f
}

func TestLargeEventsWaitOnlyInTheirOwnLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := newLanes()
		ctx, end := context.WithCancel(t.Context())
		defer end()
		// start sends all of an event but its end, which the result sends. That reports whether the feed has the event.
		start := func(size int, parties ...string) (finish func() bool) {
			f := feedOf(parties...)
			events, send := io.Pipe()
			context.AfterFunc(ctx, func() {
				_ = events.Close()
				f.end(context.Canceled)
			})
			rest := make(chan string, 2)
			go func() { _ = f.read(ctx, events, lanes) }()
			go func() {
				fmt.Fprintf(send, `{"type":"ADDED","object":{"data":"%s`, strings.Repeat("x", size))
				fmt.Fprint(send, <-rest)
			}()
			synctest.Wait()
			return func() bool {
				rest <- `"}}`
				synctest.Wait()
				return len(f.events) > 0
			}
		}
		// Lanes are drawn by chance, so look for a second party who changes Ann's.
		ben := "ben"
		for alone := feedOf("ann"); ; ben += "+" {
			if both := feedOf("ann", ben); lanes.of(both) != lanes.of(alone) {
				break
			}
		}
		const large = 4 * fair.Unjudged
		first, second, third := start(large, "ann"), start(large, "ann", "ann"), start(large, "ann")
		if waiting, small, shared := third(), start(1000, "ann")(), start(large, "ann", ben)(); waiting || !small || !shared {
			t.Errorf("beside two large ones, a third is read: %t, a small one: %t, and one that Ben shares: %t", waiting, small, shared)
		}
		// Nobody reads these feeds, which must not keep their turns.
		if !first() || !third() || !second() {
			t.Error("the large ones are not read in turn")
		}
	})
}

func TestWidelySharedFeedsSpreadOverTheLanes(t *testing.T) {
	lanes, used := newLanes(), sets.New[*semaphore.Weighted]()
	var parties []string
	for i := range 220 {
		if parties = append(parties, fmt.Sprint("user-", i)); i >= 20 {
			used.Insert(lanes.of(feedOf(parties...)))
		}
	}
	if len(used) < len(lanes.all)/2 {
		t.Errorf("200 feeds use %d lanes", len(used))
	}
}
