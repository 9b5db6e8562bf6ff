package views

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

const (
	// parallelLists is how many namespaces are asked for ahead of the one being read.
	parallelLists = 8
	// connectionCost is the memory that each of those takes.
	connectionCost = 96 << 10
	// minChunk keeps a small page of a sparse view from taking a request for each hidden object.
	minChunk = 500
	// noNamespace stands in where a view has none, to get an empty list of the right kind and version.
	// No namespace can have this name.
	noNamespace = "-"
	// noName does the same for a cluster-scoped kind.
	noName = "-"
)

// scan visits the items of a view at one revision, in the API server's order.
type scan struct {
	*read
	view   filters.View
	format wire.Format
	// lend is false to read across namespaces with the caller's own rights.
	lend bool
	// from is where to start. Its revision is zero for the latest, until the first reply fixes it.
	from position
	// limit is zero for all.
	limit int64
	visit func(wire.Shape, wire.Item) error

	head     wire.Head
	warnings []string
	count    int64
	last     position
	// more is set when the limit left something out.
	more bool
}

func (rd *read) newScan(view filters.View, at revision, visit func(wire.Shape, wire.Item) error) *scan {
	return &scan{read: rd, view: view, format: rd.format, lend: true, from: position{Revision: at}, visit: visit}
}

type pending struct {
	reply
	err error
}

func (s *scan) run(ctx context.Context) error {
	if worthMerging(s.view.Selection) {
		return s.merge(ctx)
	}
	return s.readInOrder(ctx)
}

func (s *scan) readInOrder(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var ahead []chan pending
	defer func() {
		cancel()
		for _, waiting := range ahead {
			if p := <-waiting; p.err == nil {
				p.close()
			}
		}
	}()
	query, exact := s.selectors(s.view)
	// Across namespaces, each request's path says the rest.
	exact = exact || s.view.Across
	if chunk := s.limit + 1; s.limit > 0 {
		if !exact {
			chunk = max(chunk, minChunk)
		}
		query.Set("limit", strconv.FormatInt(chunk, 10))
	}
	namespaces, connections := s.namespaces(), s.Memory.Another()
	defer connections.Close()
	width := min(len(namespaces)-1, parallelLists)
	if s.Paced || width > 0 && !connections.TakeSpare(int64(width)*connectionCost) {
		width = 0
	}
	for i := 0; i < len(namespaces) && !s.more; i++ {
		var first pending
		if len(ahead) == 0 {
			// The first reply fixes the revision, so it goes alone. Consistent reads are slow to chain.
			first.reply, first.err = s.open(ctx, s.request(namespaces[i], query, s.cursorFor(namespaces[i])))
		} else {
			first, ahead = <-ahead[0], ahead[1:]
		}
		if apierrors.IsForbidden(first.err) && !s.lend {
			// The right went since we checked. That namespace is simply absent.
			continue
		}
		if first.err != nil {
			return first.err
		}
		if err := s.readNamespace(ctx, namespaces[i], query, exact, first.reply); err != nil {
			return err
		}
		for next := i + 1 + len(ahead); !s.more && next < len(namespaces) && len(ahead) < width; next++ {
			waiting, request := make(chan pending, 1), s.request(namespaces[next], query, "")
			ahead = append(ahead, waiting)
			go func() {
				answer, err := s.open(ctx, request)
				waiting <- pending{answer, err}
			}()
		}
	}
	if s.head.Kind != "" {
		return nil
	}
	s.lend = true
	answer, err := s.open(ctx, s.request(noNamespace, query, ""))
	if err != nil {
		return err
	}
	return s.readNamespace(ctx, noNamespace, query, false, answer)
}

// namespaces returns those still to read. Keys sort as "namespace/name", which puts a-1 before a.
func (s *scan) namespaces() []string {
	if !s.view.Across {
		return []string{s.view.Namespace}
	}
	byKey := func(a, b string) int { return strings.Compare(a+"/", b+"/") }
	namespaces := slices.SortedFunc(slices.Values(s.view.Namespaces), byKey)
	return slices.DeleteFunc(namespaces, func(namespace string) bool { return s.from.Name != "" && byKey(namespace, s.from.Namespace) < 0 })
}

func (s *scan) cursorFor(namespace string) string {
	if namespace == s.from.Namespace {
		return s.from.Cursor
	}
	return ""
}

func (s *scan) request(namespace string, selectors url.Values, cursor string) upstream.Request {
	request := upstream.Request{Path: Path(s.view.Resource, namespace), Query: maps.Clone(selectors), Header: s.Header, As: s.As.Own}
	if s.lend {
		request.As = s.lent()
	}
	if cursor != "" {
		request.Query.Set("continue", cursor)
	} else if s.from.Revision != 0 {
		request.Query.Set("resourceVersion", s.from.Revision.String())
		request.Query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	}
	return request
}

func (s *scan) open(ctx context.Context, request upstream.Request) (reply, error) {
	return fetch(ctx, s.client, request, s.format.Ask(true, request.Query))
}

// readNamespace reads a reply, and follows the API server's own paging for as long as the page has room.
func (s *scan) readNamespace(ctx context.Context, namespace string, query url.Values, exact bool, answer reply) error {
	if s.head.Kind == "" {
		s.warnings = answer.Header["Warning"]
	}
	cursor := s.cursorFor(namespace)
	for {
		var stopped error
		body := &fair.Meter{From: answer.Body, Tab: s.Memory.Another(), PerByte: wire.ReadCost, Free: fair.Unjudged}
		head, err := wire.ReadList(body, answer.encoding, func(shape wire.Shape, item wire.Item) error {
			// The API server's cursor names the last object of a chunk, which only an exact selector keeps ours.
			if !exact {
				cursor = ""
			}
			if body.Next(); !s.takes(item) {
				return nil
			}
			if stopped = body.Cover(s.format.Cost(shape, item)); stopped == nil {
				stopped = s.keep(shape, item, cursor)
			}
			return stopped
		})
		body.Tab.Close()
		answer.close()
		if stopped = cmp.Or(stopped, body.Refusal); stopped != nil {
			return stopped
		}
		if err != nil {
			return upstream.BadGateway(err)
		}
		if err := s.agree(head); err != nil || head.Continue == "" || s.more {
			return err
		}
		cursor = head.Continue
		if answer, err = s.open(ctx, s.request(namespace, query, cursor)); err != nil {
			return err
		}
	}
}

// takes reports whether an item belongs on the page, and notes one that belongs on a later one.
func (s *scan) takes(item wire.Item) bool {
	sent := s.from.Name != "" && item.Namespace == s.from.Namespace && item.Name <= s.from.Name
	if sent || !s.view.Admits(item.Namespace, item.Name, item.Labels) {
		return false
	}
	// Without versions there is no snapshot for a later page to come from, so the answer is one page.
	full := s.limit > 0 && s.count >= s.limit && item.ResourceVersion != ""
	s.more = s.more || full
	return !full
}

func (s *scan) keep(shape wire.Shape, item wire.Item, cursor string) error {
	s.count++
	s.last = position{Namespace: item.Namespace, Name: item.Name, Cursor: cursor}
	return s.visit(shape, item)
}

// agree takes the first reply's head for the whole answer.
func (s *scan) agree(head wire.Head) error {
	if s.head.Kind == "" {
		s.head = head
		if s.from.Revision == 0 {
			s.from.Revision = parseRevision(head.ResourceVersion)
		}
	}
	if head.Kind != s.head.Kind || head.APIVersion != s.head.APIVersion || head.Encoding != s.head.Encoding {
		return upstream.BadGateway(errors.New("the parts of a list came in different formats"))
	}
	return nil
}
