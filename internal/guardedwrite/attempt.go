package guardedwrite

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/tenantgate/tenantgate/internal/codec"
	"github.com/tenantgate/tenantgate/internal/decision"
	"github.com/tenantgate/tenantgate/internal/upstream"
)

// attempt is one round of reading an object, trying a write on it, and making that write.
type attempt struct {
	client      *upstream.Client
	decided     decision.Decision
	decideAgain func() (decision.Decision, error)
	request     upstream.Request

	// old is the object as it was read, or nil if there is none.
	old *unstructured.Unstructured
	// grant is the right that the proxy adds to the caller's. It is nil for a write by the caller's own rights.
	grant []upstream.Group
	// isGranted reports whether a decision grants the write to an object. It is set whenever grant is.
	isGranted func(decision.Decision, *unstructured.Unstructured) bool
	// warnings are Warning headers for the response.
	warnings []string
}

// read returns the object that the request names, or nil if there is none.
func (a *attempt) read(ctx context.Context) (*unstructured.Unstructured, error) {
	object, _, err := a.client.Object(ctx, upstream.Request{
		Path:  upstream.Path(a.decided.GroupVersionResource, a.decided.Namespace, a.decided.Name),
		Grant: upstream.ReaderOf(a.decided.GroupResource()),
	}, codec.MaxTokensInParallel)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// dryRun returns the object that a request would leave behind. The dry run has the rights of the real write, so a
// caller who may not write at all gets RBAC's refusal and learns nothing of the object.
func (a *attempt) dryRun(ctx context.Context, request upstream.Request) (*unstructured.Unstructured, error) {
	request.Grant = slices.Concat(a.grant, request.Grant)
	request.Query = cloneQuery(request.Query)
	request.Query.Set("dryRun", metav1.DryRunAll)
	result, header, failure := a.client.Object(ctx, request, codec.MaxTokensInParallel)
	if err := a.confirmAccess(ctx, failure); err != nil {
		return nil, err
	}
	a.warnings = append(a.warnings, header["Warning"]...)
	return result, failure
}

// confirmAccess decides again after a request has returned, since the write may have waited long. The attempt then
// continues with the newer snapshot. It fails if the caller has lost the proxy's grant.
//
// The failure is that request's error, if any. Under a grant it can reveal the object's contents, so it may reach the
// caller only if confirmAccess returns nil.
func (a *attempt) confirmAccess(ctx context.Context, failure error) error {
	current := a.old
	if a.grant != nil && failure != nil {
		// An error has no resourceVersion to show that the object is still the one that was read.
		var err error
		current, err = a.read(ctx)
		if err != nil {
			return err
		}
	}
	now, err := a.decideAgain()
	switch {
	case err != nil:
		return err
	case a.grant == nil:
		// The API server authorizes a write by the caller's own rights, and the guard needs only the newer snapshot.
	case !a.isGranted(now, a.old):
		return apierrors.NewConflict(a.decided.GroupResource(), a.decided.Name, errAccessChanged)
	case !a.isGranted(now, current):
		// The object has left the grant since it was read. A successful dry run would also end in errChanged, so the
		// caller does not learn whether the dry run failed.
		return errChanged
	}
	a.decided.Access = now.Access
	return nil
}

var errAccessChanged = errors.New("your access to it has changed. Try again")

// checkUnchanged fails unless the result of a dry run was made from the object that was read. A dry run leaves the
// resourceVersion that it started from, and none if it would create the object.
func (a *attempt) checkUnchanged(result *unstructured.Unstructured) error {
	var readVersion string
	if a.old != nil {
		readVersion = a.old.GetResourceVersion()
	}
	if result.GetResourceVersion() != readVersion {
		return errChanged
	}
	return nil
}

// commit makes the real write. The request must carry the resourceVersion of the object that was read.
func (a *attempt) commit(ctx context.Context, request upstream.Request) (*http.Response, error) {
	request.Grant = a.grant
	response, err := a.client.Do(ctx, request)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// If the conflict is with the caller's own precondition, the next dry run reports it.
		return nil, errChanged
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range a.warnings {
		if !slices.Contains(response.Header["Warning"], warning) {
			response.Header.Add("Warning", warning)
		}
	}
	return response, nil
}

func (a *attempt) warn(text string) {
	if header, err := utilnet.NewWarningHeader(299, "", text); err == nil {
		a.warnings = append(a.warnings, header)
	}
}

// withContentType returns a request with another Content-Type.
func withContentType(request upstream.Request, contentType string) upstream.Request {
	request.Header = request.Header.Clone()
	request.Header.Set("Content-Type", contentType)
	return request
}

func cloneQuery(query url.Values) url.Values {
	cloned := url.Values{}
	maps.Copy(cloned, query)
	return cloned
}
