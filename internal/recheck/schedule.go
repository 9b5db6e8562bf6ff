package recheck

import (
	"time"

	"github.com/tenantgate/tenantgate/tenancy"
)

// Period is the oldest that a decision can be when the proxy sends or writes anything on its strength.
const Period = 500 * time.Millisecond

// Schedule says when an open request must be checked again: whenever tenancy has changed, and once in a Period,
// since credentials and authorizers other than RBAC change unseen.
type Schedule struct {
	store   tenancy.Source
	changed <-chan struct{}
	checked time.Time
}

// NewSchedule returns a schedule on which a check is due at once.
func NewSchedule(store tenancy.Source) *Schedule { return &Schedule{store: store} }

// StartCheckIfDue reports whether a check is due, and if so records it as made. The caller must then make it.
func (s *Schedule) StartCheckIfDue() bool {
	changed := s.store.Changed()
	if changed == s.changed && time.Since(s.checked) < Period {
		return false
	}
	s.changed = changed
	s.checked = time.Now()
	return true
}

// MakeDue makes a check due at once.
func (s *Schedule) MakeDue() { s.checked = time.Time{} }
