package filters

import (
	"context"
	"net/http"

	"golang.org/x/sync/semaphore"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// maxReviewTokens limits the body of a self-review, as codec.CheckSize counts them. An ordinary one has about 50.
const maxReviewTokens = 2_000

// WithSelfReviews has the API server answer a self-review, as of kubectl auth can-i, and adds what the proxy grants.
func WithSelfReviews(
	next http.Handler, client *upstream.Client, decider decision.Decider, labelsOf decision.LabelReader,
) http.Handler {
	reviews := selfReviews{client: client, decider: decider, labelsOf: labelsOf}
	return filter(func(w http.ResponseWriter, r *http.Request) error {
		if decided := decisionOf(r); decided.Action == decision.Forward && decided.Access != nil {
			if review := selfReviewOf(decided.Request); review != nil {
				return reviews.serve(w, r, review)
			}
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

// selfReviewOf returns an empty review of the kind that the request creates, or nil.
func selfReviewOf(asked authz.Request) runtime.Object {
	if asked.Verb != "create" || asked.Namespace != "" || asked.Name != "" {
		return nil
	}
	switch asked.GroupVersionResource {
	case authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"):
		return &authorizationv1.SelfSubjectAccessReview{}
	case authorizationv1.SchemeGroupVersion.WithResource("selfsubjectrulesreviews"):
		return &authorizationv1.SelfSubjectRulesReview{}
	}
	return nil
}

type selfReviews struct {
	client   *upstream.Client
	decider  decision.Decider
	labelsOf decision.LabelReader
}

func (s selfReviews) serve(w http.ResponseWriter, r *http.Request, review runtime.Object) error {
	ctx := r.Context()
	decided := decisionOf(r)
	_, _, err := negotiation.NegotiateOutputMediaType(r, scheme.Codecs, negotiation.DefaultEndpointRestrictions)
	if err != nil {
		return err
	}
	body, err := readBody(r)
	if err != nil {
		return err
	}
	if err := codec.CheckSize(body, maxReviewTokens); err != nil {
		return err
	}
	response, err := s.client.Do(ctx, upstream.Request{ //nolint:bodyclose // ReadBody does.
		Method: r.Method,
		Path:   upstream.Path(decided.GroupVersionResource, ""),
		Query:  r.URL.Query(),
		Header: only(r.Header, "Content-Type"),
		Body:   body,
	})
	if err != nil {
		return err
	}
	answered, err := upstream.ReadBody(response)
	if err != nil {
		return err
	}
	contentType, encoded, err := s.amend(r, body, answered, review)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", contentType)
	w.Header()["Warning"] = response.Header["Warning"]
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(encoded)
	return nil
}

// Decoding takes many times a response's size, and the memory guard cannot interrupt it. So large responses take turns.
const largeReviewBytes = 64 << 10

var largeReviews = semaphore.NewWeighted(2)

// amend decodes the API server's response into the review, adds what the proxy does, and encodes it for the client.
func (s selfReviews) amend(
	r *http.Request, body, answered []byte, review runtime.Object,
) (contentType string, encoded []byte, err error) {
	ctx := r.Context()
	who := decisionOf(r).Access
	if len(answered) > largeReviewBytes {
		if err := largeReviews.Acquire(ctx, 1); err != nil {
			return "", nil, upstream.BadGateway(err)
		}
		defer largeReviews.Release(1)
	}
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), answered, review); err != nil {
		return "", nil, upstream.BadGateway(err)
	}
	if upstream.Impersonable(who.User) == nil {
		switch review := review.(type) {
		case *authorizationv1.SelfSubjectAccessReview:
			err = s.amendAccess(r, who, review)
		case *authorizationv1.SelfSubjectRulesReview:
			err = s.amendRules(ctx, who, review, body)
		}
	}
	if err != nil {
		return "", nil, err
	}
	contentType, encoded = encodeFor(r, review)
	return contentType, encoded, nil
}

// amendAccess turns a no into a yes where the proxy grants the request, and a yes into a no where a guard refuses it.
func (s selfReviews) amendAccess(
	r *http.Request, who *tenancy.UserAccess, review *authorizationv1.SelfSubjectAccessReview,
) error {
	ctx := r.Context()
	a := review.Spec.ResourceAttributes
	// An authorizer's explicit Deny outranks the proxy's grants.
	if a == nil || review.Status.Denied {
		return nil
	}
	asked := authz.Request{
		LabelSelector: ptr.Deref(a.LabelSelector, authorizationv1.LabelSelectorAttributes{}).RawSelector,
		FieldSelector: ptr.Deref(a.FieldSelector, authorizationv1.FieldSelectorAttributes{}).RawSelector,
		Verb:          a.Verb, Subresource: a.Subresource, Namespace: a.Namespace, Name: a.Name,
		GroupVersionResource: schema.GroupVersionResource{Group: a.Group, Version: a.Version, Resource: a.Resource},
	}
	if sharesLists(r) {
		filtered, err := s.filtersList(ctx, who, asked)
		if filtered || err != nil {
			review.Status = authorizationv1.SubjectAccessReviewStatus{Reason: errSharedCache.Error()}
			return err
		}
	}
	if review.Status.Allowed {
		reason, err := s.decider.Refuses(ctx, who, asked)
		if reason != "" {
			review.Status = authorizationv1.SubjectAccessReviewStatus{Reason: "refused by tenantgate: " + reason}
		}
		return err
	}
	source, granted, err := s.decider.Grants(ctx, who, asked, s.labelsOf)
	if granted {
		review.Status = authorizationv1.SubjectAccessReviewStatus{
			Allowed: true, Reason: "granted by tenantgate: " + source,
		}
	}
	return err
}

func (s selfReviews) amendRules(
	ctx context.Context, who *tenancy.UserAccess, review *authorizationv1.SelfSubjectRulesReview, body []byte,
) error {
	// The answer does not repeat the namespace that was asked about.
	var asked authorizationv1.SelfSubjectRulesReview
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, &asked); err != nil {
		return upstream.BadGateway(err)
	}
	rules, err := s.decider.Rules(ctx, who, asked.Spec.Namespace)
	review.Status.ResourceRules = append(review.Status.ResourceRules, rules...)
	return err
}

// filtersList reports whether an access review asks about a list of which the caller would get only a part.
func (s selfReviews) filtersList(ctx context.Context, who *tenancy.UserAccess, asked authz.Request) (bool, error) {
	if asked.Verb != "list" {
		return false, nil
	}
	asked, _, err := s.decider.Normalize(ctx, asked)
	if err != nil {
		return false, err
	}
	decided, err := s.decider.Decide(ctx, who, asked)
	return decided.Action == decision.Filter, err
}
