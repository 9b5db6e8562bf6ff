package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

const (
	mergePatch     = "Content-Type: application/merge-patch+json"
	jsonPatch      = "Content-Type: application/json-patch+json"
	strategicPatch = "Content-Type: application/strategic-merge-patch+json"
	applyPatch     = "Content-Type: application/apply-patch+yaml"
	asTable        = "Accept: application/json;as=Table;g=meta.k8s.io;v=v1"
)

// actor is a login, pointed at the proxy or at the API server.
type actor struct {
	w      *world
	config *rest.Config
	client *http.Client
}

func (w *world) actor(login *rest.Config) *actor {
	if w.site.proxy != nil {
		login = w.site.proxy.ConfigFor(login)
	}
	return (&actor{w: w, config: login}).with(func(*rest.Config) {})
}

func (a *actor) with(change func(*rest.Config)) *actor {
	config := rest.CopyConfig(a.config)
	config.WarningHandler = rest.NoWarnings{}
	change(config)
	client := *got(rest.HTTPClientFor(config))
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &actor{a.w, config, &client}
}

func (a *actor) direct() *actor {
	return a.with(func(c *rest.Config) { c.Host, c.CAData = a.w.site.Admin.Host, a.w.site.CA.PEM })
}

func (a *actor) via(server *cluster.Server) *actor {
	return a.with(func(c *rest.Config) { c.Host, c.CAData = server.URL, server.CA })
}

func (a *actor) http1() *actor {
	return a.with(func(c *rest.Config) { c.NextProtos = []string{"http/1.1"} })
}

func (a *actor) as(user string, groups ...string) *actor {
	return a.with(func(c *rest.Config) {
		c.Impersonate = rest.ImpersonationConfig{UserName: a.w.real(user)}
		for _, group := range groups {
			c.Impersonate.Groups = append(c.Impersonate.Groups, a.w.real(group))
		}
	})
}

func (a *actor) typed() kubernetes.Interface { return kubernetes.NewForConfigOrDie(a.config) }

// addHeaders takes them written "Name: value".
func (a *actor) addHeaders(request *http.Request, headers []string) {
	for _, header := range headers {
		name, value, _ := strings.Cut(a.w.real(header), ": ")
		request.Header.Add(name, value)
	}
}

func (a *actor) open(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	request := got(http.NewRequestWithContext(ctx, method, a.config.Host+a.w.real(path), strings.NewReader(body)))
	a.addHeaders(request, headers)
	if body != "" && request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/json")
	}
	return a.client.Do(request)
}

// answer is a whole response.
type answer struct {
	w       *world
	request string
	code    int
	header  http.Header
	raw     []byte
	body    string
}

func (a *actor) do(method, path, body string, headers ...string) answer {
	return a.doRaw(method, path, a.w.real(body), headers...)
}

// doRaw leaves an @ in the body as it is.
func (a *actor) doRaw(method, path, body string, headers ...string) answer {
	result := answer{w: a.w, request: method + " " + path + " " + body[:min(len(body), 300)]}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	response, err := a.open(ctx, method, path, body, headers...)
	if err == nil {
		defer response.Body.Close()
		result.header = response.Header
		result.raw, err = io.ReadAll(response.Body)
	}
	if err != nil {
		result.body = err.Error()
		return result
	}
	result.code, result.body = response.StatusCode, a.w.short(string(result.raw))
	return result
}

func (a *actor) get(path string, headers ...string) answer {
	return a.do(http.MethodGet, path, "", headers...)
}

func (a *actor) remove(path string) answer { return a.do(http.MethodDelete, path, "") }

func toJSON(text string) string { return string(got(yaml.YAMLToJSON([]byte(text)))) }

// patch sends a merge patch, written as YAML.
func (a *actor) patch(path, patch string) answer {
	return a.do(http.MethodPatch, path, toJSON(patch), mergePatch)
}

func (a *actor) label(path, labels string) answer {
	return a.patch(path, `{metadata: {labels: {`+labels+`}}}`)
}

func (a *actor) apply(manifest string) answer {
	path, body := locate(manifest)
	return a.do(http.MethodPatch, path+"?fieldManager=test&force=true", body, applyPatch)
}

func (a *actor) create(manifest string, query ...string) answer {
	path, body := locate(manifest)
	return a.do(http.MethodPost, path[:strings.LastIndex(path, "/")]+strings.Join(query, ""), body)
}

func (r answer) succeeds() answer {
	r.w.Helper()
	if r.code/100 != 2 {
		r.w.Fatalf("%s\n got %d: %s", r.request, r.code, r.body)
	}
	return r
}

// fails checks for a Status whose code is the HTTP code, and which says some things.
func (r answer) fails(code int, says ...string) {
	r.w.Helper()
	var status metav1.Status
	if err := json.Unmarshal([]byte(r.body), &status); err != nil || r.code != code || int(status.Code) != code || status.Kind != "Status" {
		r.w.Errorf("%s\n want a Status %d, got %d: %s", r.request, code, r.code, r.body)
		return
	}
	contains(r.w, status.Message, says...)
}

func decode[T any](r answer) T {
	r.w.Helper()
	var value T
	check(r.w, yaml.Unmarshal([]byte(r.succeeds().body), &value))
	return value
}

func (r answer) meta() metav1.ObjectMeta {
	r.w.Helper()
	return decode[metav1.PartialObjectMetadata](r).ObjectMeta
}

func (r answer) list() metav1.PartialObjectMetadataList {
	r.w.Helper()
	return decode[metav1.PartialObjectMetadataList](r)
}

func keyOf(object metav1.Object) string {
	return strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

// names returns the items of a list, or else the status code.
func (r answer) names() string {
	if r.code != http.StatusOK {
		return fmt.Sprint(r.code)
	}
	var names []string
	for _, item := range r.list().Items {
		names = append(names, keyOf(&item))
	}
	return strings.Join(names, " ")
}

func (a *actor) sees(path, names string) {
	a.w.Helper()
	equal(a.w, path, a.get(path).names(), names)
}

func (a *actor) comesToSee(within time.Duration, path, names string) {
	a.w.Helper()
	becomes(a.w, within, path, func() string { return a.get(path).names() }, names)
}

func (a *actor) whoami(headers ...string) authenticationv1.UserInfo {
	a.w.Helper()
	return decode[authenticationv1.SelfSubjectReview](a.do(http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews",
		`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`, headers...)).Status.UserInfo
}

func (a *actor) can(attributes authorizationv1.ResourceAttributes) bool {
	a.w.Helper()
	body := got(json.Marshal(authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes}}))
	return decode[authorizationv1.SelfSubjectAccessReview](
		a.do(http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", string(body))).Status.Allowed
}

// hasRight asks RBAC alone, about a resource of the core group.
func (a *actor) hasRight(verb, resource, namespace string) bool {
	a.w.Helper()
	return a.direct().can(authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace})
}

func (a *actor) awaitRight(verb, resource string, namespaces ...string) {
	a.w.Helper()
	for _, namespace := range namespaces {
		becomes(a.w, patience, verb+" "+resource+" in "+namespace, func() bool { return a.hasRight(verb, resource, namespace) }, true)
	}
}

var kubeconfigs atomic.Int32

func (a *actor) kubeconfig() string {
	return a.w.site.WriteKubeconfig(fmt.Sprintf("client-%d.kubeconfig", kubeconfigs.Add(1)), a.config, "")
}

// output is what a program printed.
type output struct {
	w       *world
	command string
	code    int
	text    string
}

// run runs a client program. The command line is split at spaces.
func (a *actor) run(program, commandLine, input string, environment ...string) output {
	ctx, cancel := context.WithTimeout(a.w.Context(), 2*time.Minute)
	defer cancel()
	command := a.w.site.Command(ctx, a.kubeconfig(), program, strings.Fields(a.w.real(commandLine))...)
	command.Stdin, command.Env = strings.NewReader(a.w.real(input)), append(command.Env, environment...)
	text, _ := command.CombinedOutput()
	return output{a.w, commandLine, command.ProcessState.ExitCode(), a.w.short(string(text))}
}

func (a *actor) kubectl(commandLine string, input ...string) output {
	return a.run(tools.Kubectl, commandLine, strings.Join(input, ""))
}

func (o output) exits(code int, says ...string) string {
	o.w.Helper()
	if o.code != code {
		o.w.Fatalf("%s\n exited with %d, not %d:\n%s", o.command, o.code, code, o.text)
	}
	contains(o.w, o.text, says...)
	return o.text
}

func (o output) succeeds(says ...string) string {
	o.w.Helper()
	return o.exits(0, says...)
}
