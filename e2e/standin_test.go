package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	background    = context.Background()
	getOptions    = metav1.GetOptions{}
	createOptions = metav1.CreateOptions{}
)

const deny = "deny"

type admissionRequest = admissionv1.AdmissionRequest

// webhook registers someone else's admission webhook, which may answer with a JSON patch, or with deny.
// It returns once the API server has called it for the probe.
func (w *world) webhook(kind, name, fields string, admit func(*admissionRequest) string, probe func()) {
	w.Helper()
	var called atomic.Bool
	server := w.site.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if patch := admit(review.Request); patch == deny {
			review.Response.Allowed = false
		} else if patch != "" {
			review.Response.Patch, review.Response.PatchType = []byte(w.real(patch)), new(admissionv1.PatchTypeJSONPatch)
		}
		called.Store(true)
		_ = json.NewEncoder(rw).Encode(review)
	}))
	w.global(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %q}, webhooks: [{
  name: stand-in.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s}, %s}]}`,
		kind, name, server.URL, base64.StdEncoding.EncodeToString(w.site.CA.PEM), fields))
	becomes(w, patience, "the webhook is called", func() bool { probe(); return called.Load() }, true)
}

// aggregatedAPI registers an API server of one group and version.
func (w *world) aggregatedAPI(group, version string, handler http.Handler) {
	w.Helper()
	server := w.site.Serve(handler)
	w.apply(`{kind: Service, metadata: {namespace: default, name: "@api"}, spec: {type: ExternalName, externalName: localhost}}`)
	w.global(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: "%s.%s"}, spec: {
  group: %[2]q, version: %[1]s, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true,
  service: {namespace: default, name: "@api", port: %[3]s}}}`, version, group, server.URL[len("https://127.0.0.1:"):]))
}
