package views

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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

// errBehind tells a subscriber that the feed has dropped events that it had not read.
var errBehind = errors.New("the subscriber fell behind")

// feed is one upstream watch, whose events any number of subscribers read in order, each at its own pace.
type feed struct {
	key feedKey
	// peers counts the shared feeds. It is nil in one that is not shared.
	peers  *atomic.Int64
	opened time.Time
	cancel context.CancelFunc
	// ready closes once the API server has answered, which sets encoding or err.
	ready    chan struct{}
	encoding wire.Encoding

	mu sync.Mutex
	// room wakes the reader when a full backlog has been read by someone.
	room   sync.Cond
	events []wire.Event
	size   int
	// overhang is the charge for the last event, while that takes the feed past its backlog.
	overhang *fair.Tab
	// dropped counts the events before events[0], and floor is the revision of the last of them.
	dropped int
	floor   revision
	// furthest counts the events that the fastest subscriber has read.
	furthest    int
	err         error
	subscribers map[*subscription]struct{}
	// byNamespace holds whom an event should wake. The others come by on their next tick.
	byNamespace map[string][]*subscription
}

// subscription is one reader's place in a feed.
type subscription struct {
	feed       *feed
	namespaces []string
	wake       chan struct{}
	cursor     int
	// missed is true once the feed has dropped an unread event of those namespaces.
	missed bool
	// opener is true if the feed was started from this subscriber's revision, so that its errors are theirs.
	opener bool
}

func newFeed(from revision) *feed {
	f := &feed{
		floor: from, opened: time.Now(), ready: make(chan struct{}),
		subscribers: map[*subscription]struct{}{}, byNamespace: map[string][]*subscription{},
	}
	f.room.L = &f.mu
	return f
}

func (f *feed) run(ctx context.Context, client *upstream.Client, request feedRequest) {
	answer, err := fetch(ctx, client, request.Request, request.accept)
	if err != nil {
		f.end(err)
		close(f.ready)
		return
	}
	defer answer.Body.Close()
	f.encoding = answer.encoding
	close(f.ready)
	body := request.budget.gauge(answer.Body)
	defer body.close()
	f.end(wire.ReadEvents(body, answer.encoding, func(event wire.Event) error { return f.add(event, body.handOver()) }))
}

func (f *feed) add(event wire.Event, charge *fair.Tab) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.size > f.backlog() && f.err == nil {
		// The fastest subscriber sets the pace, so a slow one delays nobody else.
		if f.furthest > f.dropped || !f.oldestIsWanted() {
			f.dropOldest()
		} else {
			f.wakeAll()
			f.room.Wait()
		}
	}
	f.overhang.Close()
	f.events, f.size, f.overhang = append(f.events, event), f.size+event.Size(), charge
	if event.Type != watch.Bookmark {
		for _, s := range f.byNamespace[event.Namespace] {
			s.signal()
		}
	}
	f.trim()
	return f.err
}

func (f *feed) backlog() int {
	size := len(f.subscribers) * backlogPerSubscriber
	if f.peers != nil {
		size = max(size, spareBacklog/max(1, int(f.peers.Load())))
	}
	return min(size, maxBacklog)
}

// trim drops what is past the backlog and of no use, so that a quiet feed does not sit on one large event.
func (f *feed) trim() {
	for f.size > f.backlog() && !f.oldestIsWanted() {
		f.dropOldest()
	}
	if f.size <= f.backlog() {
		f.overhang.Close()
	}
}

func (f *feed) oldestIsWanted() bool {
	return slices.ContainsFunc(f.byNamespace[f.events[0].Namespace], func(s *subscription) bool { return s.cursor <= f.dropped && !s.missed })
}

func (f *feed) dropOldest() {
	oldest := &f.events[0]
	for _, s := range f.byNamespace[oldest.Namespace] {
		s.missed = s.missed || s.cursor <= f.dropped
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

func (s *subscription) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// reach returns the oldest revision that the feed can serve from, and false once it has ended.
func (f *feed) reach() (revision, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.floor, f.err == nil
}

// join returns nil if the feed does not hold all events after the revision.
func (f *feed) join(from revision, namespaces []string) *subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil || from < f.floor {
		return nil
	}
	s := &subscription{feed: f, namespaces: namespaces, wake: make(chan struct{}, 1), cursor: f.dropped}
	if i := slices.IndexFunc(f.events, func(e wire.Event) bool { return parseRevision(e.ResourceVersion) > from }); i >= 0 {
		s.cursor += i
	} else {
		s.cursor += len(f.events)
	}
	f.subscribers[s] = struct{}{}
	for _, namespace := range namespaces {
		f.byNamespace[namespace] = append(f.byNamespace[namespace], s)
	}
	s.signal()
	return s
}

// leave reports whether that was the last subscriber.
func (s *subscription) leave() bool {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.subscribers, s)
	// The reader may be waiting for this one.
	f.room.Signal()
	for _, namespace := range s.namespaces {
		rest := slices.DeleteFunc(f.byNamespace[namespace], func(other *subscription) bool { return other == s })
		if f.byNamespace[namespace] = rest; len(rest) == 0 {
			delete(f.byNamespace, namespace)
		}
	}
	f.trim()
	return len(f.subscribers) == 0
}

// next returns the next event that is a bookmark or in one of the subscriber's namespaces. With none waiting
// it returns false. Either way, passed is the revision of the last event that it stepped over, or zero.
func (s *subscription) next() (event wire.Event, passed revision, ok bool, err error) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.missed {
		return event, 0, false, errBehind
	}
	if s.cursor < f.dropped {
		s.cursor, passed = f.dropped, f.floor
	}
	skipped := ""
	for !ok && s.cursor < f.dropped+len(f.events) {
		candidate := &f.events[s.cursor-f.dropped]
		s.cursor++
		if _, wanted := slices.BinarySearch(s.namespaces, candidate.Namespace); wanted || candidate.Type == watch.Bookmark {
			event, ok = *candidate, true
		} else {
			skipped = candidate.ResourceVersion
		}
	}
	if s.cursor > f.furthest {
		f.furthest = s.cursor
		f.room.Signal()
	}
	f.trim()
	if skipped != "" {
		passed = parseRevision(skipped)
	}
	if !ok {
		err = f.err
	}
	return event, passed, ok, err
}
