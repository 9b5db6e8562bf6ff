package serving

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// A listener has one connection for each connectionBytes of the memory limit. An idle connection takes a quarter of
	// that. One whose watch is not read takes most of it, and all of them can fill faster than the memory guard acts.
	connectionBytes    = 256 << 10
	defaultConnections = 16384
	// maxUnauthenticated is how many of them may never have carried a credential.
	maxUnauthenticated = 2048
	// maxUnauthenticatedBytes is how much of requests with no credential it reads. Parsed, that takes up to 15 times as
	// much memory.
	maxUnauthenticatedBytes = 10 << 20
)

// guardedListener bounds the connections, and what callers hold before they are authenticated. Past a bound it closes
// an old connection or a large request, and not the newest, so that a flood does not keep honest clients out.
type guardedListener struct {
	net.Listener
	maxConnections, maxUnauthenticated, maxBytes int

	mu   sync.Mutex
	open sets.Set[*guardedConn]
	// unauthenticated has when each such connection came, or last finished a request. idle has the same for the others,
	// while they have none.
	unauthenticated, idle map[*guardedConn]time.Time
	// held has the bytes that each has sent since it was last idle, until a request of it is authenticated.
	held  map[*guardedConn]int
	total int
}

type guardedConn struct {
	net.Conn
	listener *guardedListener
	// exempt is set from a credential until the connection is idle again.
	exempt atomic.Bool
	// party is whom the connection's last request counted against, or nil.
	party  atomic.Pointer[string]
	closed bool
}

type connKey struct{}

// guard has a server keep the accounts of the listener that it returns.
func guard(server *http.Server, inner net.Listener, memoryLimit int64) *guardedListener {
	connections := defaultConnections
	if memoryLimit > 0 {
		connections = max(64, int(memoryLimit/connectionBytes))
	}
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, unwrap(c))
	}
	server.ConnState = func(c net.Conn, state http.ConnState) {
		switch state {
		case http.StateIdle:
			unwrap(c).idle()
		case http.StateActive:
			unwrap(c).active()
		}
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Over HTTP/2, one byte can stand for a whole header.
		if c, ok := r.Context().Value(connKey{}).(*guardedConn); ok && r.ProtoMajor == 2 {
			c.charge(len(r.RequestURI))
			for name, values := range r.Header {
				for _, value := range values {
					c.charge(len(name) + len(value))
				}
			}
		}
		next.ServeHTTP(w, r)
	})
	return &guardedListener{
		Listener:           inner,
		maxConnections:     connections,
		maxUnauthenticated: maxUnauthenticated,
		maxBytes:           maxUnauthenticatedBytes,
		open:               sets.New[*guardedConn](),
		unauthenticated:    map[*guardedConn]time.Time{},
		idle:               map[*guardedConn]time.Time{},
		held:               map[*guardedConn]int{},
	}
}

func unwrap(c net.Conn) *guardedConn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	guarded, _ := c.(*guardedConn)
	return guarded
}

// Authenticated says that a request has a credential, whose own limits hold from here on.
func Authenticated(ctx context.Context) {
	if c, ok := ctx.Value(connKey{}).(*guardedConn); ok && !c.exempt.Swap(true) {
		c.listener.mu.Lock()
		defer c.listener.mu.Unlock()
		c.listener.forget(c)
	}
}

// CountAgainst says whose a request's connection is. A full listener closes a connection of the party with the most.
func CountAgainst(ctx context.Context, party string) {
	if c, ok := ctx.Value(connKey{}).(*guardedConn); ok {
		c.party.Store(&party)
	}
}

func (l *guardedListener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &guardedConn{Conn: inner, listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= l.maxConnections || len(l.unauthenticated) >= l.maxUnauthenticated {
		_ = l.spare().close()
	}
	l.open.Insert(c)
	l.unauthenticated[c] = time.Now()
	return c, nil
}

// spare returns the connection that will be missed least.
func (l *guardedListener) spare() *guardedConn {
	oldest := func(since map[*guardedConn]time.Time) *guardedConn {
		return slices.MinFunc(slices.Collect(maps.Keys(since)), func(a, b *guardedConn) int {
			return since[a].Compare(since[b])
		})
	}
	// The last few with no credential are most likely honest clients that are about to send one.
	if waiting := len(l.unauthenticated); waiting > l.maxConnections/16 || waiting >= l.maxUnauthenticated {
		return oldest(l.unauthenticated)
	}
	if len(l.idle) > 0 {
		return oldest(l.idle)
	}
	// If no connection has a party yet, any will do.
	most := l.open.UnsortedList()
	byParty := map[string][]*guardedConn{}
	for c := range l.open {
		if party := c.party.Load(); party != nil {
			byParty[*party] = append(byParty[*party], c)
		}
	}
	if len(byParty) > 0 {
		most = slices.MaxFunc(slices.Collect(maps.Values(byParty)), func(a, b []*guardedConn) int {
			return len(a) - len(b)
		})
	}
	return most[0]
}

func (l *guardedListener) release(c *guardedConn) {
	l.total -= l.held[c]
	delete(l.held, c)
}

func (l *guardedListener) forget(c *guardedConn) {
	l.release(c)
	delete(l.unauthenticated, c)
}

func (c *guardedConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	c.charge(n)
	return n, err
}

func (c *guardedConn) charge(bytes int) {
	if c.exempt.Load() || bytes == 0 {
		return
	}
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.closed || c.exempt.Load() {
		return
	}
	l.held[c] += bytes
	for l.total += bytes; l.total > l.maxBytes; {
		_ = slices.MaxFunc(slices.Collect(maps.Keys(l.held)), func(a, b *guardedConn) int {
			return l.held[a] - l.held[b]
		}).close()
	}
}

// idle starts the count again. Behind an ingress, the next request may be anyone's.
func (c *guardedConn) idle() {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	c.exempt.Store(false)
	l.release(c)
	if _, counted := l.unauthenticated[c]; counted {
		l.unauthenticated[c] = time.Now()
	} else if !c.closed {
		l.idle[c] = time.Now()
	}
}

func (c *guardedConn) active() {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	delete(c.listener.idle, c)
}

func (c *guardedConn) Close() error {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	return c.close()
}

func (c *guardedConn) close() error {
	c.closed = true
	c.listener.open.Delete(c)
	delete(c.listener.idle, c)
	c.listener.forget(c)
	return c.Conn.Close()
}

// CloseWrite lets the server send a refusal before it hangs up on unread input.
func (c *guardedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
