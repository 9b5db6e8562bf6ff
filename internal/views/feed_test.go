package views

import (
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
		reading, stalled, idle := f.join(0, []string{"a"}, tabOf(1<<30)), f.join(0, []string{"a"}, tabOf(1<<30)), f.join(0, []string{"b"}, tabOf(1<<30))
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
		f.join(0, []string{"b"}, tabOf(1<<30))
		for at := range 50 {
			_ = f.add(largeEvent("a", at+1), nil)
		}
		if len(f.events) != want {
			t.Errorf("one of %d feeds keeps %d events, not %d", peers, len(f.events), want)
		}
	}
}

func TestWhoeverKeepsAnEventPastTheBacklogPaysForIt(t *testing.T) {
	const limit = 1 << 20
	charged := func(s *subscription) bool {
		all := s.memory.Another()
		defer all.Close()
		return all.Take(limit) != nil
	}
	f := newFeed(0)
	opener, stalled := f.join(0, []string{"a"}, tabOf(limit)), f.join(0, []string{"a"}, tabOf(limit))
	if err := f.add(largeEvent("a", 1), nil); err != nil {
		t.Fatal(err)
	}
	if _, _, ok, _ := opener.next(); !ok || charged(opener) || !charged(stalled) {
		t.Errorf("read: %t. The reader is charged: %t, and the other: %t", ok, charged(opener), charged(stalled))
	}
	if stalled.leave(); charged(stalled) {
		t.Error("one who has left is charged")
	}

	poor := f.join(1, []string{"b"}, tabOf(1000))
	if err := f.add(largeEvent("b", 2), nil); err != nil {
		t.Fatal(err)
	}
	if _, _, _, err := poor.next(); !apierrors.IsRequestEntityTooLargeError(err) || f.size > 0 {
		t.Errorf("one who cannot pay is told %v, and %d bytes are kept", err, f.size)
	}
	opener.leave()
	if err := f.openCharge().Take(2000); err == nil {
		t.Error("the opener still pays for reading after it has left")
	}
}

func TestAnothersLargeEventEndsNobodysWatch(t *testing.T) {
	f := newFeed(0)
	s := f.join(0, []string{"a"}, tabOf(1000))
	small := wire.Event{Type: watch.Added, Item: wire.Item{Namespace: "a"}}
	if err := errors.Join(f.add(small, nil), f.add(largeEvent("b", 2), nil)); err != nil {
		t.Fatal(err)
	}
	if _, _, _, err := s.next(); !errors.Is(err, errBehind) {
		t.Errorf("got %v", err)
	}
}
