package proxy

import (
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tenantgate/tenantgate/internal/authn"
	"github.com/tenantgate/tenantgate/internal/fair"
	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/internal/views"
)

// selfReviewOf returns an empty review of the kind that the request creates, or nil.
func selfReviewOf(asked filters.Request) runtime.Object {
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

// selfReview has the API server answer first, and adds what the proxy grants.
func (p *proxy) selfReview(w http.ResponseWriter, x *exchange, review runtime.Object) error {
	body, err := x.body()
	if err != nil {
		return err
	}
	response, err := p.Client.Do(x.Context(), upstream.Request{
		Method: x.Method, Path: views.Path(x.attributes().GroupVersionResource, ""), Query: x.URL.Query(),
		Header: x.composedHeader("Content-Type"), Body: body, As: x.as.Own,
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// Anyone who can bind a role can make their rules as long as they like.
	answer, err := upstream.ReadBody(&fair.Meter{From: response.Body, Tab: x.memory, PerByte: fair.DecodedCost})
	if err != nil {
		return err
	}
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), answer, review); err != nil {
		return upstream.BadGateway(err)
	}
	if authn.Impersonable(x.user) == nil {
		switch review := review.(type) {
		case *authorizationv1.SelfSubjectAccessReview:
			err = p.amendAccess(x, review)
		case *authorizationv1.SelfSubjectRulesReview:
			err = p.amendRules(x, review, body)
		}
	}
	if err != nil {
		return err
	}
	contentType, encoded := encodeFor(x.Request, review)
	w.Header().Set("Content-Type", contentType)
	w.Header()["Warning"] = response.Header["Warning"]
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(encoded)
	return nil
}

func (p *proxy) amendAccess(x *exchange, review *authorizationv1.SelfSubjectAccessReview) error {
	a := review.Spec.ResourceAttributes
	// An authorizer that denies outright would deny the proxy's grant too.
	if a == nil || review.Status.Allowed || review.Status.Denied {
		return nil
	}
	source, granted, err := p.Decider.Grants(x.Context(), x.caller, filters.Request{
		Verb: a.Verb, Subresource: a.Subresource, Namespace: a.Namespace, Name: a.Name,
		GroupVersionResource: schema.GroupVersionResource{Group: a.Group, Version: a.Version, Resource: a.Resource},
	}, p.Views.Labels(x.as, x.composedHeader(), x.memory))
	if granted {
		review.Status = authorizationv1.SubjectAccessReviewStatus{Allowed: true, Reason: "granted by tenantgate: " + source}
	}
	return err
}

func (p *proxy) amendRules(x *exchange, review *authorizationv1.SelfSubjectRulesReview, body []byte) error {
	// The answer does not repeat the namespace that was asked about.
	var asked authorizationv1.SelfSubjectRulesReview
	if err := x.memory.Take(int64(len(body)) * fair.DecodedCost); err != nil {
		return err
	}
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, &asked); err != nil {
		return upstream.BadGateway(err)
	}
	rules, err := p.Decider.Rules(x.Context(), x.caller, asked.Spec.Namespace)
	review.Status.ResourceRules = append(review.Status.ResourceRules, rules...)
	return err
}
