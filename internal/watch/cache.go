package watch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

const (
	// ringBytes is how much of recent events a cache keeps, so that a client can join from the version of its list.
	ringBytes = 2 << 20
	// queueBytes is how much may wait for one subscription. Past that it is dropped, so that it delays nobody.
	queueBytes = 4 << 20
)

// errCacheTimedOut ends a cache whose watch of the API server ran until its timeout. Its clients have timeouts of their
// own, so they subscribe again. After an earlier end they are hung up on, since the API server may be going away.
var errCacheTimedOut = errors.New("the watch of the API server has timed out")

// cache is one watch of the API server, a ring of its recent events, and the subscriptions that it hands them to.
// It ends with its last subscription.
type cache struct {
	// key is zero for a cache of one client, whose selectors the API server applies.
	key cacheKey
	// from is the version that the watch of the API server began at.
	from   upstream.Version
	cancel context.CancelFunc
	// ready closes once the API server has answered, which sets either encoding or err.
	ready    chan struct{}
	encoding codec.Encoding

	mu sync.Mutex
	// The ring holds every event after floor, up to head.
	ring        []*codec.Event
	ringSize    int
	floor, head upstream.Version
	// err is why the cache has ended.
	err           error
	subscriptions sets.Set[*subscription]
	byNamespace   map[string]sets.Set[*subscription]
}

func newCache(key cacheKey, from upstream.Version, cancel context.CancelFunc) *cache {
	return &cache{
		key:           key,
		from:          from,
		cancel:        cancel,
		ready:         make(chan struct{}),
		floor:         from,
		subscriptions: sets.New[*subscription](),
		byNamespace:   map[string]sets.Set[*subscription]{},
	}
}

func (c *cache) shared() bool { return c.key != cacheKey{} }

// fill reads the watch of the API server into the cache until it ends.
func (c *cache) fill(ctx context.Context, client *upstream.Client, request upstream.Request, accept string) {
	began := time.Now()
	reply, err := client.Fetch(ctx, request, accept)
	if err != nil {
		c.end(err)
		close(c.ready)
		return
	}
	defer reply.Body.Close()
	c.encoding = reply.Encoding
	close(c.ready)
	err = reply.ReadEvents(func(event codec.Event) error { return c.add(&event) })
	if errors.Is(err, io.EOF) && time.Since(began) >= cacheTimeout {
		err = errCacheTimedOut
	}
	c.end(err)
}

// add queues an event for the subscriptions that it concerns. It fails once the cache has ended.
func (c *cache) add(event *codec.Event) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	concerned := c.subscriptions
	if event.Type != watch.Bookmark {
		concerned = c.byNamespace[event.Namespace]
		// A client's own cache keeps no head. The head would move when a hidden object matches the client's selector,
		// and the client could learn of that object from its bookmarks.
		if c.shared() {
			c.remember(event)
		}
	}
	for s := range concerned {
		if s.queueSize > queueBytes {
			c.remove(s, errBehind)
		} else {
			s.push(event)
		}
	}
	return c.err
}

// remember adds an event to the ring. The lock must be held.
func (c *cache) remember(event *codec.Event) {
	c.ring = append(c.ring, event)
	c.ringSize += event.Size()
	c.head = upstream.ParseVersion(event.ResourceVersion)
	for c.ringSize > ringBytes {
		oldest := c.ring[0]
		c.ring[0] = nil
		c.ring = c.ring[1:]
		c.ringSize -= oldest.Size()
		c.floor = upstream.ParseVersion(oldest.ResourceVersion)
	}
}

// reached returns how far the cache has come, or zero until the API server has answered.
func (c *cache) reached() upstream.Version {
	select {
	case <-c.ready:
		c.mu.Lock()
		defer c.mu.Unlock()
		return max(c.from, c.head)
	default:
		return 0
	}
}

func (c *cache) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = cmp.Or(c.err, err)
	for s := range c.subscriptions {
		c.remove(s, c.err)
	}
}

// join subscribes to the events in some namespaces after a version. It returns nil if the cache does not have them all.
func (c *cache) join(from upstream.Version, namespaces []string) *subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || from < c.floor {
		return nil
	}
	s := &subscription{cache: c, from: from, namespaces: namespaces, wake: make(chan struct{}, 1)}
	c.subscriptions.Insert(s)
	for _, namespace := range namespaces {
		if c.byNamespace[namespace] == nil {
			c.byNamespace[namespace] = sets.New[*subscription]()
		}
		c.byNamespace[namespace].Insert(s)
	}
	for _, event := range c.ring {
		if c.byNamespace[event.Namespace].Has(s) {
			s.push(event)
		}
	}
	return s
}

// remove ends a subscription, and with the last one the cache. The lock must be held.
func (c *cache) remove(s *subscription, cause error) {
	s.err = cmp.Or(s.err, cause)
	s.signal()
	for _, namespace := range s.namespaces {
		c.byNamespace[namespace].Delete(s)
		if len(c.byNamespace[namespace]) == 0 {
			delete(c.byNamespace, namespace)
		}
	}
	c.subscriptions.Delete(s)
	if len(c.subscriptions) == 0 {
		c.err = cmp.Or(c.err, context.Canceled)
		c.ring = nil
		c.ringSize = 0
		c.cancel()
	}
}
