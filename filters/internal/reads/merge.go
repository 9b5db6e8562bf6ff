package reads

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/codec"
)

var errPageFull = errors.New("the page is full")

// worthMerging reports a union of a few selectors that have nothing in common. One request for it
// would fetch the whole kind, so one for each term costs less.
func worthMerging(terms access.Selection) bool {
	if len(terms) < 2 || len(terms) > parallelLists || slices.ContainsFunc(terms, func(t access.Term) bool { return len(t.Labels) == 0 }) {
		return false
	}
	pushdown, _ := terms.Pushdown()
	return len(pushdown) == 0
}

// part is the list of one term, read an item at a time.
type part struct {
	next  func() (codec.Shape, codec.Item, bool)
	shape codec.Shape
	item  codec.Item
	live  bool
}

func (p *part) advance() { p.shape, p.item, p.live = p.next() }

// merge reads each term's list at one resourceVersion, side by side, and visits their items in order of name.
func (p *pager) merge(ctx context.Context) error {
	only := func(terms ...access.Term) *pager {
		narrow := *p
		narrow.scope.Selection, narrow.limit = terms, 0
		return &narrow
	}
	// An empty list fixes the resourceVersion, and has the head for the whole answer.
	empty := only()
	if err := empty.run(ctx); err != nil {
		return err
	}
	p.head, p.warnings, p.from.ResourceVersion = empty.head, empty.warnings, empty.from.ResourceVersion
	if p.from.ResourceVersion == 0 {
		// An API with no versions promises no order either.
		return p.readInOrder(ctx)
	}
	var failure error
	parts := make([]*part, len(p.scope.Selection))
	for i, term := range p.scope.Selection {
		list := only(term)
		next, stop := iter.Pull2(func(yield func(codec.Shape, codec.Item) bool) {
			list.visit = func(shape codec.Shape, item codec.Item) error {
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
	for failure == nil && !p.more {
		var first *part
		for _, one := range parts {
			if one.live && (first == nil || one.item.Name < first.item.Name) {
				first = one
			}
		}
		if first == nil {
			break
		}
		name := first.item.Name
		if p.takes(first.item) {
			if err := p.keep(first.shape, first.item, ""); err != nil {
				return err
			}
		}
		for _, one := range parts {
			if one.live && one.item.Name == name {
				one.advance()
			}
		}
	}
	return failure
}
