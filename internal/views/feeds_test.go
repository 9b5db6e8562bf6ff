package views

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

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

func TestSubscribersGatherOnTheDeepestFeedThatKeepsUp(t *testing.T) {
	written := func(at revision) wire.Event {
		return wire.Event{Type: watch.Modified, Item: wire.Item{Namespace: "a", ResourceVersion: at.String()}}
	}
	for name, c := range map[string]struct {
		last    wire.Event
		gathers bool
	}{"caught up": {written(9), true}, "behind": {written(8), false}, "held up by its client": {largeEvent("a", 9), false}} {
		synctest.Test(t, func(t *testing.T) {
			fs := newFeeds(nil)
			open := func(from revision, last wire.Event) *subscription {
				f := newFeed(from)
				f.cancel, fs.shared[f.key] = func() {}, append(fs.shared[f.key], f)
				s := f.join(from, []string{"a"}, tabOf(limit))
				push(t, f, last)
				return s
			}
			usual, resumed := open(5, written(9)), open(1, c.last)
			for range 2 {
				if fs.merge(usual, 9) != usual {
					t.Errorf("%s: a feed that has just opened is moved to", name)
				}
			}
			time.Sleep(provenAfter)
			arriving := fs.joinOrOpen(feedRequest{shared: true, from: 9, memory: tabOf(limit)})
			// A write that the other has not read yet does not count against it.
			push(t, usual.feed, written(10))
			if joined, moved := arriving.feed == resumed.feed, fs.merge(usual, 9).feed == resumed.feed; joined != c.gathers || moved != c.gathers {
				t.Errorf("%s: the deeper feed is joined: %t, and moved to: %t", name, joined, moved)
			}
			if c.last.Size() == 0 && fs.joinOrOpen(feedRequest{shared: true, from: 1, memory: tabOf(limit)}).feed != resumed.feed {
				t.Errorf("%s: one who needs its history does not join it", name)
			}
		})
	}
}
