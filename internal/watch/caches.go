package watch

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenantgate/tenantgate/internal/upstream"
)

// The timeouts of a watch of the API server, which sends a bookmark two seconds before either.
const (
	cacheTimeout   = 30 * time.Minute
	closingTimeout = 4 * time.Second
)

// caches finds or opens the cache for a subscription.
//
// A resource has a shared cache for each format, since only the API server can make a Table, or the protobuf of a kind
// that we do not know. It has a second one while a client that resumed from before the first one's ring catches up.
type caches struct {
	client *upstream.Client
	// open counts the watches of the API server, shared or not.
	open atomic.Int64

	mu sync.Mutex
	// shared has the oldest cache of each key first.
	shared map[cacheKey][]*cache
}

type cacheKey struct {
	path, accept, includeObject string
	closing                     bool
}

// source describes the events that a client needs.
type source struct {
	request    upstream.Request
	accept     string
	namespaces []string
	// shared is false for a request that has selectors, and is made in the caller's name.
	shared bool
	// closing asks for a watch that times out within seconds, so that the API server sends a bookmark of its latest
	// resourceVersion. The client needs that bookmark, because a newly started replica refuses older versions with 410.
	closing bool
	// emptyPath is a collection of the same resource that costs little to list.
	emptyPath string
}

// watchFrom returns the request for the events after a resourceVersion.
func (s source) watchFrom(version string, timeout time.Duration) upstream.Request {
	request := s.request
	request.Watch = true
	request.Query = maps.Clone(request.Query)
	request.Query.Set("watch", "true")
	request.Query.Set("allowWatchBookmarks", "true")
	request.Query.Set("resourceVersion", version)
	request.Query.Set("timeoutSeconds", strconv.FormatInt(int64(timeout.Seconds()), 10))
	return request
}

func newCaches(client *upstream.Client) *caches {
	return &caches{client: client, shared: map[cacheKey][]*cache{}}
}

// subscribe returns a subscription to the events after a version, once the API server has accepted the watch.
func (cs *caches) subscribe(ctx context.Context, events source, from upstream.Version) (*subscription, error) {
	for {
		s := cs.joinOrOpen(ctx, events, from)
		select {
		case <-s.cache.ready:
		case <-ctx.Done():
			s.stop()
			return nil, ctx.Err()
		}
		if s.cache.encoding != "" {
			return s, nil
		}
		if _, _, err := s.next(); !s.failedForAnother(err) {
			return nil, err
		}
	}
}

func (cs *caches) joinOrOpen(ctx context.Context, events source, from upstream.Version) *subscription {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	var key cacheKey
	if events.shared {
		key = cacheKey{
			path:          events.request.Path,
			accept:        events.accept,
			includeObject: events.request.Query.Get("includeObject"),
			closing:       events.closing,
		}
		if s := joinOldest(cs.shared[key], from, events.namespaces); s != nil {
			return s
		}
		// A shared cache outlives the request that opens it.
		ctx = upstream.AsSharedReader(context.Background())
	}
	ctx, cancel := context.WithCancel(ctx)
	c := newCache(key, from, cancel)
	if events.shared {
		cs.shared[key] = append(cs.shared[key], c)
	}
	s := c.join(from, events.namespaces)
	cs.open.Add(1)
	go func() {
		defer cs.forget(c)
		timeout := cacheTimeout
		if events.closing {
			timeout = closingTimeout
			// This brings the API server's own cache, and so its bookmark, up to the present.
			_, _ = cs.client.LatestVersion(ctx, events.emptyPath)
		}
		c.fill(ctx, cs.client, events.watchFrom(from.String(), timeout), events.accept)
	}()
	return s
}

func joinOldest(candidates []*cache, from upstream.Version, namespaces []string) *subscription {
	for _, c := range candidates {
		if s := c.join(from, namespaces); s != nil {
			return s
		}
	}
	return nil
}

func (cs *caches) forget(c *cache) {
	cs.open.Add(-1)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.shared[c.key] = slices.DeleteFunc(cs.shared[c.key], func(other *cache) bool { return other == c })
	if len(cs.shared[c.key]) == 0 {
		delete(cs.shared, c.key)
	}
}

// rejoinOlder returns a subscription like the given one to an older cache, if such a cache has the events after
// a version and is not behind. Otherwise it returns nil.
func (cs *caches) rejoinOlder(s *subscription, from upstream.Version) *subscription {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	sameKey := cs.shared[s.cache.key]
	position := slices.Index(sameKey, s.cache)
	if position <= 0 {
		// The cache is the oldest already, or is not shared.
		return nil
	}
	// A cache that the API server has not answered yet has reached zero, and must not be chosen.
	needed := max(1, s.cache.reached())
	isBehind := func(c *cache) bool { return c.reached() < needed }
	older := slices.DeleteFunc(slices.Clone(sameKey[:position]), isBehind)
	return joinOldest(older, from, s.namespaces)
}
