package proxy

import (
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// withCleanPath refuses a path that something between us and the storage might read as another one.
func withCleanPath(next step) step {
	return func(w http.ResponseWriter, x *exchange) error {
		rest, rooted := strings.CutPrefix(x.URL.Path, "/")
		segments := strings.Split(strings.TrimSuffix(rest, "/"), "/")
		// What follows a proxy subresource is another server's path, in which an empty segment may mean something.
		own := segments
		if x.info.Subresource == "proxy" {
			// Parts has the resource, its name, "proxy" and that path. A namespace or name may be "proxy" too.
			own = strings.Split(strings.TrimRight(rest, "/"), "/")
			own = own[:len(own)-len(x.info.Parts[3:])]
		}
		if !rooted || rest != "" && slices.Contains(own, "") || slices.Contains(segments, ".") || slices.Contains(segments, "..") {
			return apierrors.NewBadRequest(`the path has an empty, "." or ".." segment`)
		}
		// /namespaces/a/namespaces is classified as a list of namespaces, but nothing serves it.
		if asked := x.attributes(); asked.ObjectNamespace() != asked.Namespace && asked.Namespace != asked.Name {
			return apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)
		}
		return next(w, x)
	}
}
