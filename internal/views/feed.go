package views

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// A feed keeps some bytes of recent events. In a shared one they let a client join from the revision of its list.
const (
	backlogPerSubscriber = 32 << 10
	maxBacklog           = 2 << 20
	// spareBacklog is divided among the shared feeds, since a client can make any number by varying a selector.
	spareBacklog = 32 << 20
)

// feed is one upstream watch, whose events any number of subscribers read in order, each at its own pace.
type feed struct {
	key feedKey
	// peers counts the shared feeds. It is nil in one that is not shared.
	peers *atomic.Int64
	// selective is true if a client chose the selector. Such a feed keeps nothing of namespaces that no subscriber
	// has, or what it held could be made to tell of another tenant's objects.
	selective bool
	opened    time.Time
	cancel    context.CancelFunc
	// ready closes once the API server has answered, which sets encoding or err.
	ready    chan struct{}
	encoding wire.Encoding

	mu sync.Mutex
	// room wakes the reader when a full backlog has been read by someone.
	room   sync.Cond
	events []wire.Event
	size   int
	// overhang is the charge for what the feed keeps past its backlog.
	overhang *fair.Tab
	// dropped counts the events before events[0], and floor is the revision of the last of them.
	dropped int
	floor   revision
	// head is the revision of the last write that was read, and skipped of the last that was not kept at all.
	head, skipped revision
	// furthest counts the events that the fastest subscriber has read.
	furthest    int
	err         error
	subscribers map[*subscription]struct{}
	// byNamespace holds whom an event should wake. The others come by on their next tick.
	byNamespace map[string][]*subscription
}

func newFeed(from revision) *feed {
	f := &feed{
		floor: from, opened: time.Now(), ready: make(chan struct{}),
		subscribers: map[*subscription]struct{}{}, byNamespace: map[string][]*subscription{},
	}
	f.room.L = &f.mu
	return f
}

func (f *feed) run(ctx context.Context, client *upstream.Client, request feedRequest, lanes *lanes) {
	answer, err := fetch(ctx, client, request.Request, request.accept)
	if err != nil {
		f.end(err)
		close(f.ready)
		return
	}
	defer answer.Body.Close()
	f.encoding = answer.encoding
	close(f.ready)
	f.end(f.read(ctx, answer.Body, lanes))
}

func (f *feed) read(ctx context.Context, events io.Reader, lanes *lanes) error {
	body := &intake{ctx: ctx, from: events, lane: func() *semaphore.Weighted { return lanes.of(f) }}
	defer body.done()
	return wire.ReadEvents(body, f.encoding, func(event wire.Event) error {
		body.done()
		return f.add(event)
	})
}

// add returns once there is room for another event.
func (f *feed) add(event wire.Event) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if event.Type != watch.Bookmark {
		if f.head = parseRevision(event.ResourceVersion); f.selective && len(f.byNamespace[event.Namespace]) == 0 {
			f.skipped = f.head
			return f.err
		}
		for _, s := range f.byNamespace[event.Namespace] {
			s.signal()
		}
	}
	// The fastest subscriber sets the pace, so a slow one delays nobody else.
	for f.size > f.backlog() && f.furthest > f.dropped {
		f.dropOldest()
	}
	f.events, f.size = append(f.events, event), f.size+event.Size()
	for f.trim(); f.full() && f.err == nil; {
		f.wakeAll()
		f.room.Wait()
	}
	return f.err
}

// full reports that even the fastest subscriber has more than the backlog to read.
func (f *feed) full() bool {
	unread := f.size
	if unread > f.backlog() {
		for _, read := range f.events[:max(0, f.furthest-f.dropped)] {
			unread -= read.Size()
		}
	}
	return unread > f.backlog()
}

func (f *feed) backlog() int {
	size := len(f.subscribers) * backlogPerSubscriber
	if f.peers != nil {
		size = max(size, spareBacklog/max(1, int(f.peers.Load())))
	}
	return min(size, maxBacklog)
}

// trim drops what is past the backlog, unless a subscriber wants it and can pay for it.
func (f *feed) trim() {
	f.overhang.Close()
	for backlog := f.backlog(); f.size > backlog; {
		s := f.wantsOldest()
		if s == nil {
			f.dropOldest()
			continue
		}
		f.overhang = s.memory.Another()
		if s.lost = f.overhang.Take(int64(max(0, f.size-max(backlog, fair.Unjudged)))); s.lost == nil {
			return
		}
		if !s.wants(&f.events[len(f.events)-1]) {
			// Another tenant's event is what does not fit. That may cost this subscriber its place, but not its watch.
			s.lost = errBehind
		}
	}
}

func (f *feed) wantsOldest() *subscription {
	for _, s := range f.byNamespace[f.events[0].Namespace] {
		if s.cursor <= f.dropped && s.lost == nil {
			return s
		}
	}
	return nil
}

func (f *feed) dropOldest() {
	oldest := &f.events[0]
	for _, s := range f.byNamespace[oldest.Namespace] {
		if s.cursor <= f.dropped {
			s.lost = cmp.Or(s.lost, errBehind)
		}
	}
	f.size, f.floor = f.size-oldest.Size(), parseRevision(oldest.ResourceVersion)
	*oldest = wire.Event{}
	f.events, f.dropped = f.events[1:], f.dropped+1
}

func (f *feed) end(err error) {
	if failure, ok := errors.AsType[*wire.ErrorEvent](err); ok {
		if status, ok := upstream.DecodeStatus(failure.Status); ok {
			err = status
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
	}
	f.wakeAll()
	f.room.Signal()
}

func (f *feed) wakeAll() {
	for s := range f.subscribers {
		s.signal()
	}
}

// reach returns the floor and the head, and false if the feed has ended or its subscribers hold it up.
func (f *feed) reach() (floor, head revision, flowing bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.floor, f.head, f.err == nil && !f.full()
}
