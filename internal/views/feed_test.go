package views

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/wire"
)

func largeEvent(namespace string, at int) wire.Event {
	object := fmt.Appendf(nil, `{"metadata":{"name":"c","namespace":%q,"resourceVersion":"%d"},"data":%q}`, namespace, at, strings.Repeat("x", 100_000))
	shape, item, _ := wire.ReadObject(object, wire.JSON)
	return wire.Event{Type: watch.Modified, Shape: shape, Item: item}
}

func sharedFeed(peers int64) *feed {
	f := newFeed(0)
	f.peers = &atomic.Int64{}
	f.peers.Store(peers)
	return f
}

func TestABurstCostsOnlyThoseWhoDidNotReadIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sharedFeed(1)
		reading, stalled, idle := f.join(0, []string{"a"}), f.join(0, []string{"a"}), f.join(0, []string{"b"})
		const burst = 50
		go func() {
			for at := range burst {
				_ = f.add(largeEvent("a", at+1), nil)
			}
		}()
		for at := 1; at <= burst; at++ {
			synctest.Wait()
			if event, _, _, err := reading.next(); event.ResourceVersion != fmt.Sprint(at) {
				t.Fatalf("event %d is %q: %v", at, event.ResourceVersion, err)
			}
		}
		if _, _, _, err := stalled.next(); !errors.Is(err, errBehind) {
			t.Errorf("one who missed events is told %v", err)
		}
		if _, passed, ok, err := idle.next(); passed != burst || ok || err != nil {
			t.Errorf("one who wanted none is at %d: %t, %v", passed, ok, err)
		}
	})
}

func TestManyFeedsKeepLittleEach(t *testing.T) {
	for peers, want := range map[int64]int{1: 20, 2000: 0} {
		f := sharedFeed(peers)
		f.join(0, []string{"b"})
		for at := range 50 {
			_ = f.add(largeEvent("a", at+1), nil)
		}
		if len(f.events) != want {
			t.Errorf("one of %d feeds keeps %d events, not %d", peers, len(f.events), want)
		}
	}
}

func TestAnEventPastTheBacklogIsChargedWhileItIsKept(t *testing.T) {
	for name, release := range map[string]func(*subscription){
		"until it is read":        func(s *subscription) { _, _, _, _ = s.next() },
		"until its reader leaves": func(s *subscription) { s.leave() },
	} {
		budget, f := budgetOf(1), newFeed(0)
		s := f.join(0, []string{"a"})
		add := func(namespace string) error {
			charge := budget.openObjects()
			if err := charge.Take(1); err != nil {
				return err
			}
			return f.add(largeEvent(namespace, 1), charge)
		}
		if err := errors.Join(add("unwanted"), add("a")); err != nil || budget.openObjects().Take(1) == nil {
			t.Errorf("%s: nothing is charged: %v", name, err)
		}
		release(s)
		if err := budget.openObjects().Take(1); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
