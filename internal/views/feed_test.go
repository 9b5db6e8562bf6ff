package views

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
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

func TestOnlyARecentRevisionJoinsASelectiveFeedAtOnce(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	client, _ := upstream.New(&rest.Config{Host: server.URL}, func() {})
	fs := newFeeds(client)
	for _, c := range []struct {
		query         url.Values
		recent, joins bool
	}{{url.Values{}, false, true}, {url.Values{"labelSelector": {"a"}}, true, true}, {url.Values{"fieldSelector": {"a=b"}}, false, false}} {
		request := feedRequest{Request: upstream.Request{Query: c.query}, shared: true, from: 7, recent: c.recent}
		first, err := fs.subscribe(t.Context(), request)
		second, again := fs.subscribe(t.Context(), request)
		if err := errors.Join(err, again); err != nil {
			t.Fatal(err)
		}
		if (first.feed == second.feed) != c.joins {
			t.Errorf("%+v: the second opened its own: %t", c, second.opener)
		}
		fs.unsubscribe(first)
		fs.unsubscribe(second)
	}
}

func TestARevisionIsRecentForAWhileAfterItsList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHistory()
		read := Read{Caller: filters.NewCaller(tenancy.Empty(tenancy.Options{}), &user.DefaultInfo{Name: "ann"}), View: filters.View{Changed: time.Now()}}
		before := h.recent(read, 7)
		h.served(read, 7)
		older, same := h.recent(read, 6), h.recent(read, 7)
		time.Sleep(recentFor)
		later := h.recent(read, 7)
		if h.served(read, 9); before || older || !same || later || h.recent(read, 7) || !h.recent(read, 9) || !h.mayResume(read, 7) {
			t.Errorf("before: %t, an older one: %t, the same: %t, later: %t", before, older, same, later)
		}
	})
}
