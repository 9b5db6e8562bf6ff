package views

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/wire"
)

var errPageFull = errors.New("the page is full")

// worthMerging reports a union of a few selectors that have nothing in common. One request for it
// would fetch the whole kind, so one for each term costs less.
func worthMerging(terms tenancy.Selection) bool {
	if len(terms) < 2 || len(terms) > parallelLists || slices.ContainsFunc(terms, func(t tenancy.Term) bool { return len(t.Labels) == 0 }) {
		return false
	}
	cover, _ := terms.Cover()
	return len(cover) == 0
}

// part is the list of one term, read an item at a time.
type part struct {
	next  func() (wire.Shape, wire.Item, bool)
	shape wire.Shape
	item  wire.Item
	live  bool
}

func (p *part) advance() { p.shape, p.item, p.live = p.next() }

// merge reads each term's list at one revision, side by side, and visits their items in order of name.
func (s *scan) merge(ctx context.Context) error {
	only := func(terms ...tenancy.Term) *scan {
		narrow := *s
		narrow.view.Selection, narrow.limit = terms, 0
		return &narrow
	}
	// An empty list fixes the revision, and has the head for the whole answer.
	empty := only()
	if err := empty.run(ctx); err != nil {
		return err
	}
	s.head, s.warnings, s.from.Revision = empty.head, empty.warnings, empty.from.Revision
	if s.from.Revision == 0 {
		// An API with no versions promises no order either.
		return s.readInOrder(ctx)
	}
	connections := s.Memory.Another()
	defer connections.Close()
	if err := connections.Take(int64(len(s.view.Selection)) * connectionCost); err != nil {
		return err
	}
	var failure error
	parts := make([]*part, len(s.view.Selection))
	for i, term := range s.view.Selection {
		list := only(term)
		next, stop := iter.Pull2(func(yield func(wire.Shape, wire.Item) bool) {
			list.visit = func(shape wire.Shape, item wire.Item) error {
				if !yield(shape, item) {
					return errPageFull
				}
				return nil
			}
			failure = errors.Join(failure, list.run(ctx))
		})
		defer stop()
		parts[i] = &part{next: next}
		parts[i].advance()
	}
	for failure == nil && !s.more {
		var first *part
		for _, p := range parts {
			if p.live && (first == nil || p.item.Name < first.item.Name) {
				first = p
			}
		}
		if first == nil {
			break
		}
		name := first.item.Name
		if s.takes(first.item) {
			if err := s.keep(first.shape, first.item, ""); err != nil {
				return err
			}
		}
		for _, p := range parts {
			if p.live && p.item.Name == name {
				p.advance()
			}
		}
	}
	return failure
}
