package views

import (
	"errors"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// errBehind tells a subscriber that the feed has dropped events that it had not read.
var errBehind = errors.New("the subscriber fell behind")

// subscription is one reader's place in a feed.
type subscription struct {
	feed       *feed
	namespaces []string
	wake       chan struct{}
	cursor     int
	memory     *fair.Tab
	// arrived counts the events from before the subscriber. Which bookmarks it found among them would tell of skipped ones.
	arrived int
	// clear is the last skipped revision before which the subscriber has read all. The client must never learn it.
	clear revision
	// head is the feed's, as of the last try to merge. Until the first, no feed is that far.
	head revision
	// lost says why, once the feed has dropped an unread event of those namespaces.
	lost error
	// opener is true if the feed was started from this subscriber's revision, so that its errors are theirs.
	opener bool
}

func (s *subscription) wants(event *wire.Event) bool {
	_, wanted := slices.BinarySearch(s.namespaces, event.Namespace)
	return wanted
}

func (s *subscription) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// join returns nil if the feed does not hold all events after the revision.
func (f *feed) join(from revision, namespaces []string, memory *fair.Tab) *subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil || from < max(f.floor, f.skipped) {
		return nil
	}
	end := f.dropped + len(f.events)
	s := &subscription{feed: f, namespaces: namespaces, memory: memory, wake: make(chan struct{}, 1), cursor: end, arrived: end, head: math.MaxUint64}
	if i := slices.IndexFunc(f.events, func(e wire.Event) bool { return parseRevision(e.ResourceVersion) > from }); i >= 0 {
		s.cursor = f.dropped + i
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

// next returns the next event that is a new bookmark or in one of the subscriber's namespaces. With none waiting
// it returns false. Either way, passed is the revision of the last event that it stepped over, or zero.
func (s *subscription) next() (event wire.Event, passed revision, ok bool, err error) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.lost != nil {
		return event, 0, false, s.lost
	}
	if s.cursor < f.dropped {
		s.cursor, passed = f.dropped, f.floor
	}
	skipped := ""
	for !ok && s.cursor < f.dropped+len(f.events) {
		candidate := &f.events[s.cursor-f.dropped]
		switch s.cursor++; {
		case candidate.Type == watch.Bookmark && s.cursor <= s.arrived:
		case candidate.Type == watch.Bookmark || s.wants(candidate):
			event, ok = *candidate, true
		default:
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
		s.clear, err = f.skipped, f.err
	}
	return event, passed, ok, err
}
