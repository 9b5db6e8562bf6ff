package views

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/wire"
)

func largeEvent(namespace string, at int) wire.Event {
	object := fmt.Appendf(nil, `{"metadata":{"name":"c","namespace":%q,"resourceVersion":"%d"},"data":%q}`, namespace, at, strings.Repeat("x", 200_000))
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
		reading, stalled, idle := f.join(0, []string{"a"}, tabOf(1<<30)), f.join(0, []string{"a"}, tabOf(1<<30)), f.join(0, []string{"b"}, tabOf(1<<30))
		const burst = 50
		go func() {
			for at := range burst {
				_ = f.add(largeEvent("a", at+1))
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
	for peers, want := range map[int64]int{1: 10, 2000: 0} {
		f := sharedFeed(peers)
		f.join(0, []string{"b"}, tabOf(1<<30))
		for at := range 50 {
			_ = f.add(largeEvent("a", at+1))
		}
		if len(f.events) != want {
			t.Errorf("one of %d feeds keeps %d events, not %d", peers, len(f.events), want)
		}
	}
}

// push adds an event, and lets the feed wait for room.
func push(t *testing.T, f *feed, event wire.Event) {
	t.Cleanup(func() { f.end(context.Canceled) })
	go func() { _ = f.add(event) }()
	synctest.Wait()
}

const limit = 1 << 20

func charged(s *subscription) bool {
	all := s.memory.Another()
	defer all.Close()
	return all.Take(limit) != nil
}

func TestWhoeverKeepsAnEventPastTheBacklogPaysForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed(0)
		opener, stalled := f.join(0, []string{"a"}, tabOf(limit)), f.join(0, []string{"a"}, tabOf(limit))
		push(t, f, largeEvent("a", 1))
		if _, _, ok, _ := opener.next(); !ok || charged(opener) || !charged(stalled) {
			t.Errorf("read: %t. The reader is charged: %t, and the other: %t", ok, charged(opener), charged(stalled))
		}
		if stalled.leave(); charged(stalled) {
			t.Error("one who has left is charged")
		}

		poor := f.join(1, []string{"b"}, tabOf(1000))
		push(t, f, largeEvent("b", 2))
		if _, _, _, err := poor.next(); !apierrors.IsRequestEntityTooLargeError(err) || f.size > 0 {
			t.Errorf("one who cannot pay is told %v, and %d bytes are kept", err, f.size)
		}
	})
}

func TestAnothersLargeEventEndsNobodysWatch(t *testing.T) {
	f := newFeed(0)
	s := f.join(0, []string{"a"}, tabOf(1000))
	small := wire.Event{Type: watch.Added, Item: wire.Item{Namespace: "a"}}
	if err := errors.Join(f.add(small), f.add(largeEvent("b", 2))); err != nil {
		t.Fatal(err)
	}
	if _, _, _, err := s.next(); !errors.Is(err, errBehind) {
		t.Errorf("got %v", err)
	}
}

func TestASelectiveFeedShowsNoTraceOfAnothersEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed(0)
		f.selective = true
		s := f.join(0, []string{"a"}, tabOf(limit))
		push(t, f, wire.Event{Type: watch.Added, Item: wire.Item{Namespace: "a", ResourceVersion: "1"}})
		if push(t, f, largeEvent("b", 2)); charged(s) {
			t.Error("the subscriber is charged for it")
		}
		if event, _, _, err := s.next(); event.ResourceVersion != "1" {
			t.Errorf("the subscriber's own event is %q: %v", event.ResourceVersion, err)
		}
		if _, passed, ok, _ := s.next(); ok || passed != 0 || s.clear != 2 {
			t.Errorf("there is more: %t. The client is at %d, and could move from %d", ok, passed, s.clear)
		}
		if f.join(1, []string{"b"}, tabOf(limit)) != nil || f.join(2, []string{"b"}, tabOf(limit)) == nil {
			t.Error("its own tenant must be able to join after it, and not before")
		}
	})
}

func TestNoBookmarkFromBeforeASubscriberReachesIt(t *testing.T) {
	f := sharedFeed(1)
	bookmark := func(at string) error { return f.add(wire.Bookmark(wire.Shape{Encoding: wire.JSON}, at, false)) }
	before := bookmark("5")
	s := f.join(1, []string{"a"}, tabOf(limit))
	if _, passed, ok, _ := s.next(); ok || passed != 0 {
		t.Errorf("it is sent: %t, and moves the client to %d", ok, passed)
	}
	after := bookmark("6")
	if event, _, _, err := s.next(); event.ResourceVersion != "6" || errors.Join(before, after, err) != nil {
		t.Errorf("a new one is %q: %v", event.ResourceVersion, errors.Join(before, after, err))
	}
}
