// Package views answers get, list and watch with a caller's part of a kind.
// It composes each upstream request itself, and tests every object on the way back unless its selector was exact.
package views

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/wire"
)

// Server serves filtered reads.
type Server struct {
	client  *upstream.Client
	store   *tenancy.Store
	feeds   *feeds
	history *history
}

// NewServer does no I/O.
func NewServer(client *upstream.Client, store *tenancy.Store) *Server {
	return &Server{client: client, store: store, feeds: newFeeds(client), history: newHistory()}
}

// UpstreamWatches returns how many watches of the API server feed the filtered ones.
func (s *Server) UpstreamWatches() float64 { return float64(s.feeds.open.Load()) }

// Read is a read that the decider chose to filter.
type Read struct {
	filters.Request
	View   filters.View
	Caller *filters.Caller
	As     upstream.Caller
	// Header goes on each upstream request: the audit ID and the like.
	Header http.Header
	// Redecide returns the present decision for an open watch, or why it must end.
	Redecide func(context.Context) (filters.Decision, error)
	// Shows tests one object of an open watch at the present snapshot.
	Shows func(context.Context, filters.Object) (bool, error)
	// Failed is told the error of the event that ends a watch.
	Failed func(*apierrors.StatusError)
	// Paced asks for one namespace at a time, or the read would undo the line that it stood in.
	Paced bool
	// Memory and Spooled are charged for what the read holds in memory, and of a list until it is complete.
	Memory, Spooled *fair.Tab
}

// read is a Read with its options parsed.
type read struct {
	*Server
	Read
	options internalversion.ListOptions
	format  wire.Format
	began   time.Time
}

// Serve may fail after a long list has begun, whose connection must then be broken.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, request Read) (err error) {
	query, rd := r.URL.Query(), &read{Server: s, Read: request, began: time.Now()}
	if rd.format, err = wire.Negotiate(r.Header.Get("Accept"), query, request.Verb == "watch"); err != nil {
		return err
	}
	if request.Verb == "get" {
		return rd.get(r.Context(), w, query.Get("resourceVersion"))
	}
	if err := rd.parseOptions(query); err != nil {
		return err
	}
	if request.Verb == "watch" {
		return rd.watch(w, r)
	}
	return rd.list(w, r)
}

// parseOptions refuses what the API server would, in its words.
func (rd *read) parseOptions(query url.Values) error {
	options := &rd.options
	if err := metascheme.ParameterCodec.DecodeParameters(query, metav1.SchemeGroupVersion, options); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	// The API server too takes no token for a watch, which would start it from any revision.
	if options.Watch = rd.Verb == "watch"; options.Watch && options.ResourceVersionMatch == "" {
		options.Continue = ""
	}
	if problems := validation.ValidateListOptions(options, true); len(problems) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "", problems)
	}
	if options.LabelSelector == nil {
		options.LabelSelector = labels.Everything()
	}
	if options.FieldSelector == nil {
		options.FieldSelector = fields.Everything()
	}
	// The old /watch/ paths carry the name outside the selector.
	if name, _ := options.FieldSelector.RequiresExactMatch("metadata.name"); name != rd.Name && rd.Name != "" {
		options.FieldSelector = and(options.FieldSelector, fields.OneTermEqualSelector("metadata.name", rd.Name))
	}
	return nil
}

func and(a, b fields.Selector) fields.Selector {
	if a.Empty() {
		return b
	}
	return fields.AndSelectors(a, b)
}

// lent returns the caller with the right to read the kind.
func (rd *read) lent() upstream.Identity { return rd.As.With(ReaderOf(rd.GroupResource())) }

// ReaderOf returns the least of the reserved groups that can read a kind.
func ReaderOf(resource schema.GroupResource) upstream.Group {
	if filters.AlwaysFiltered(resource) {
		return upstream.ReadTenancy
	}
	return upstream.ReadAll
}

// Path returns the path of a collection, or with a name of an object.
func Path(resource schema.GroupVersionResource, namespace string, name ...string) string {
	parts := []string{"/apis", resource.Group, resource.Version}
	if resource.Group == "" {
		parts[0] = "/api"
	}
	if namespace != "" {
		parts = append(parts, "namespaces", namespace)
	}
	return path.Join(append(append(parts, resource.Resource), name...)...)
}

// selectors narrows the caller's selectors to a view, as far as selectors can.
// It reports whether they say all of the view, which for one across namespaces they never do.
func (rd *read) selectors(view filters.View) (query url.Values, exact bool) {
	byLabel, byField := rd.options.LabelSelector, rd.options.FieldSelector
	terms := view.Selection
	switch {
	case view.Across:
	case len(terms) == 0:
		// An empty answer still needs the kind's columns and version, so ask for one unlikely name.
		byField = and(byField, fields.OneTermEqualSelector("metadata.name", noName))
	default:
		var cover labels.Requirements
		cover, exact = terms.Cover()
		byLabel = byLabel.Add(cover...)
		if len(terms) == 1 && len(terms[0].Names) == 1 && byField.Empty() {
			byField = fields.OneTermEqualSelector("metadata.name", terms[0].Names.UnsortedList()[0])
		}
	}
	query = url.Values{}
	if !byLabel.Empty() {
		query.Set("labelSelector", byLabel.String())
	}
	if !byField.Empty() {
		query.Set("fieldSelector", byField.String())
	}
	return query, exact
}

// reply is a successful answer from the API server, in an encoding that we can filter.
type reply struct {
	*http.Response
	encoding wire.Encoding
}

// close reads to the end first, or the connection would not be used again.
func (r reply) close() {
	_, _ = io.CopyN(io.Discard, r.Body, 512)
	_ = r.Body.Close()
}

func fetch(ctx context.Context, client *upstream.Client, request upstream.Request, accept string) (reply, error) {
	if request.Header = request.Header.Clone(); request.Header == nil {
		request.Header = http.Header{}
	}
	request.Header.Set("Accept", accept)
	response, err := client.Do(ctx, request)
	if err != nil {
		return reply{}, err
	}
	encoding, err := wire.EncodingOf(response.Header.Get("Content-Type"))
	if err != nil {
		_ = response.Body.Close()
		return reply{}, upstream.BadGateway(err)
	}
	return reply{response, encoding}, nil
}

// revision is a resourceVersion. Zero stands for none, as from an API that has no versions.
type revision uint64

func parseRevision(text string) revision {
	number, _ := strconv.ParseUint(text, 10, 64)
	return revision(number)
}

func (r revision) String() string { return strconv.FormatUint(uint64(r), 10) }

// askedRevision returns the resourceVersion of the request, or zero for any.
func (rd *read) askedRevision() (revision, error) {
	text := rd.options.ResourceVersion
	if _, err := strconv.ParseUint(text, 10, 64); text != "" && err != nil {
		return 0, apierrors.NewBadRequest("invalid resource version: " + strconv.Quote(text))
	}
	return parseRevision(text), nil
}
