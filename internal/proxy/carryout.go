package proxy

import (
	"cmp"
	"errors"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/nodewrite"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/views"
)

// carryOut is the last hop. It does what was decided, and refuses a request for which nothing was.
func (p *proxy) carryOut(w http.ResponseWriter, x *exchange) error {
	x.turn.Costs(max(len(x.decision.View.Namespaces), len(x.decision.View.Selection)))
	switch x.decision.Action {
	case filters.Forward:
		return p.forwardDecided(w, x)
	case filters.Filter:
		return p.filter(w, x, x.decision.View)
	case filters.GuardNode:
		return p.guardNode(w, x)
	case filters.Absent:
		return p.readAbsent(w, x)
	case filters.Deny:
	}
	return forbidden(x, errors.New(cmp.Or(x.decision.Reason, "tenantgate made no decision on this request")))
}

func (p *proxy) forwardDecided(w http.ResponseWriter, x *exchange) error {
	if x.caller == nil {
		return p.forward(w, x)
	}
	asked := x.attributes()
	if review := selfReviewOf(asked); review != nil {
		return p.selfReview(w, x, review)
	}
	if mayCreateNamespace(x) {
		// The answer will be decoded. By then it is too late to refuse.
		if err := x.memory.Take(x.ContentLength * fair.DecodedCost); err != nil {
			return err
		}
		x.Header.Del("Accept-Encoding")
		x.amend = func(response *http.Response) error { return p.awaitNamespace(x, response) }
	}
	if x.decision.Whole && asked.Verb != "get" {
		return p.forwardWhole(w, x)
	}
	if x.isStream() {
		return p.forwardStream(w, x)
	}
	return p.forward(w, x)
}

func (p *proxy) filter(w http.ResponseWriter, x *exchange, view filters.View) error {
	if err := x.memory.Take(int64(len(view.Namespaces)) * perNamespace); err != nil {
		return err
	}
	return p.Views.Serve(w, x.Request, views.Read{
		Request: x.attributes(), View: view, Caller: x.caller, As: x.as, Header: x.composedHeader(), Redecide: p.redecider(x),
		Shows: p.shows(x), Failed: func(status *apierrors.StatusError) { x.errorEvent = status },
		Paced: x.turn.Paced(), Memory: x.memory, Spooled: x.spooled,
	})
}

func (p *proxy) guardNode(w http.ResponseWriter, x *exchange) error {
	body, err := x.body()
	if err != nil {
		return err
	}
	asked := x.attributes()
	if len(x.info.Parts) > 3 {
		return apierrors.NewNotFound(asked.GroupResource(), asked.Name)
	}
	response, err := p.Nodes.Do(x.Context(), nodewrite.Write{
		Request: asked, Decision: x.decision, Snapshot: x.caller.Snapshot, As: x.as, Memory: x.memory,
		Original: upstream.Request{
			Method: x.Method, Path: views.Path(asked.GroupVersionResource, "", asked.Name, asked.Subresource),
			Query: x.URL.Query(), Header: x.composedHeader("Accept", "Content-Type"), Body: body,
		},
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for _, name := range []string{"Content-Type", "Cache-Control", "Warning"} {
		w.Header()[name] = response.Header[name]
	}
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		return upstream.BadGateway(err)
	}
	return nil
}

var errAbsent = errors.New("the namespace does not exist")

// readAbsent answers as a cluster of the caller's own would. Tools look before they create a namespace,
// and give up on a 403.
func (p *proxy) readAbsent(w http.ResponseWriter, x *exchange) error {
	x.amend = func(response *http.Response) error {
		if response.StatusCode == http.StatusForbidden {
			return errAbsent
		}
		return nil
	}
	asked := x.attributes()
	if err := p.forward(w, x); !errors.Is(err, errAbsent) {
		return err
	}
	if asked.Verb == "get" {
		return apierrors.NewNotFound(asked.GroupResource(), asked.Name)
	}
	return p.filter(w, x, filters.View{Resource: asked.GroupVersionResource, Across: true})
}
