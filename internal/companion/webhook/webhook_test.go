package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	psa "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/fake"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/internal/upstream"
	"github.com/tenantgate/tenantgate/tenancy"
)

// cluster has the namespaces "taken", "a-1" and "tied", of which the last has a tie. One namespace depends on the
// Tenant "held".
type cluster struct {
	tenancy.Source
	err error
}

func (c cluster) Snapshot() (*tenancy.Snapshot, error) { return fake.Snapshot(), c.err }

func (cluster) Get(_ context.Context, name string) (*corev1.Namespace, error) {
	if name != "taken" && name != "a-1" && name != "tied" {
		return nil, apierrors.NewNotFound(apis.Namespaces.GroupResource(), name)
	}
	return &corev1.Namespace{}, nil
}

func (cluster) Count(context.Context, string) (counted, waiting int, err error) { return 1, 1, nil }

func (cluster) Ties(_ context.Context, _ *tenancy.Snapshot, namespace *corev1.Namespace, _ string) ([]string, error) {
	return map[string][]string{"tied": {"RoleBinding tied/mine"}}[namespace.Name], nil
}

func (cluster) Dependent(_ context.Context, tenant metav1.Object) (string, error) {
	return map[string]string{"held": "held-1"}[tenant.GetName()], nil
}

// answer sends a review, and returns "allow" or the code, and then all that the answer says.
func answer(c cluster, path string, request admissionv1.AdmissionRequest) string {
	body, _ := json.Marshal(admissionv1.AdmissionReview{Request: &request})
	recorder := httptest.NewRecorder()
	baseline := func(context.Context) psa.Level { return psa.LevelBaseline }
	NewHandler(Config{Store: c, Authorizer: authz.NewAuthorizer(&fake.Reviews{}), Live: c, Standalone: true, PodSecurity: baseline}).
		ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)))
	if recorder.Code != http.StatusOK {
		return fmt.Sprint("HTTP ", recorder.Code)
	}
	response := fake.Decode[admissionv1.AdmissionReview](recorder.Body.String()).Response
	if !response.Allowed {
		return fmt.Sprint(response.Result.Code, " ", response.Result.Message)
	}
	return strings.TrimSpace("allow " + strings.Join(response.Warnings, " ") + string(response.Patch))
}

func TestHooks(t *testing.T) {
	node := func(labels string) string {
		return "{kind: Node, metadata: {name: n, labels: {pool: a, " + labels + "}}}"
	}
	namespace := func(name, tenant string) string {
		if tenant != "" {
			tenant = apis.TenantLabel + ": " + tenant
		}
		return fmt.Sprintf("{metadata: {name: %s, labels: {kubernetes.io/metadata.name: %[1]s, %s}}, spec: {finalizers: [kubernetes]}}", name, tenant)
	}
	// What a tenant's new namespace looks like once the mutating hook has had it.
	mutated := func(name string) string {
		object := fake.Decode[corev1.Namespace](namespace(name, "a"))
		guard.Provision(object, fake.Snapshot().Tenant("a"))
		guard.MutateNamespace(fake.Snapshot(), object)
		guard.SetPodSecurity(object, psa.LevelBaseline)
		text, _ := json.Marshal(object)
		return string(text)
	}
	tenant := func(name, spec string) string {
		return "{kind: Tenant, metadata: {name: " + name + "}, spec: {" + spec + "}}"
	}
	const lent, dryRun = " " + string(upstream.UpdateNodes), " " + string(upstream.DryRun)
	// A user is followed by their groups, and "dry" makes it a dry run. With no old object it is a create, and with no
	// new one a delete.
	for _, row := range []struct{ rule, path, who, old, next, want string }{
		{"a tenant user may label a node", "/nodes", "ann", node(""), node("disk: ssd"), "allow$"},
		{"but not with a protected key", "/nodes", "ann", node(""), node("billing: free"), `403 .*"billing" is protected`},
		{"nor in a dry run of their own", "/nodes", "ann dry", node(""), node("billing: free"), "403"},
		{"the proxy's dry run passes", "/nodes", "ann dry" + dryRun, node(""), node("billing: free"), "allow$"},
		{"its group alone does not", "/nodes", "ann" + dryRun, node(""), node("billing: free"), "403"},
		{"others are not guarded", "/nodes", "olga", node(""), node("billing: free"), "allow$"},
		{"unless the proxy lent them the right", "/nodes", "max" + lent, node(""), node("billing: free"), "403"},
		{"the proxy has found the tenant of a write that it granted", "/nodes", "max" + lent, node(""), node("disk: ssd"), "allow$"},
		{"any other write must be in the caller's pool", "/nodes", "ben", node(""), node("disk: ssd"), "403 .*own tenant's pool"},

		{"an owner's new namespace joins their tenant", "/namespaces/attach", "ann", "", namespace("web", ""), `allow .*/tenant":"a".*pool=a`},
		{"by its prefix, if they own two", "/namespaces/attach", "tess", "", namespace("b-web", ""), `allow .*/tenant":"b"`},
		{"another's does not", "/namespaces/attach", "olga", "", namespace("web", ""), "allow$"},
		{"one that an administrator moves follows its new tenant", "/namespaces/attach", "root", mutated("a-1"), namespace("a-1", "b"), "allow .*pool=b"},
		{"unless it has a tie", "/namespaces/attach", "root", mutated("tied"), namespace("tied", "b"), "403 .*RoleBinding tied/mine"},
		{"which a review does not learn that names another UID", "/namespaces/attach", "root", strings.Replace(mutated("tied"), `"name"`, `"uid":"guess","name"`, 1), namespace("tied", "b"), "409"},
		{"what an owner removes of ours is put back", "/namespaces/attach", "ann", mutated("a-1"), namespace("a-1", ""), `allow tenantgate kept .*/tenant":"a"`},
		{"which tells a stranger nothing", "/namespaces/attach", "ben", mutated("a-1"), namespace("a-1", ""), "allow$"},

		{"an owner creates a namespace", "/namespaces", "ann", "", mutated("web"), "allow$"},
		{"a name that is taken reads as at the API server", "/namespaces", "ann", "", mutated("taken"), "409"},
		{"an owner deletes their own", "/namespaces", "ann", mutated("a-1"), "", "allow$"},
		{"and no other", "/namespaces", "ben", mutated("a-1"), "", "403 .*not in a tenant of yours"},
		{"a RoleBinding that is left in a detached namespace edits it", "/namespaces", "max", namespace("a-1", ""), namespace("a-1", ""), "allow$"},
		{"but does not attach it", "/namespaces", "max", namespace("a-1", ""), namespace("a-1", "b"), "403"},
		{"an administrator is only warned", "/namespaces", "root", mutated("a-1"), namespace("a-1", "typo"), `allow there is no Tenant "typo"`},

		{"a cordon stops tenant users", "/cordon", "cat", "", "{metadata: {namespace: c-1}}", "403 .*cordoned"},
		{"and those with a RoleBinding", "/cordon", "max", "", "{metadata: {namespace: c-1}}", "403 .*cordoned"},
		{"but no one with a cluster-wide right", "/cordon", "olga", "", "{metadata: {namespace: c-1}}", "allow$"},
		{"nor elsewhere", "/cordon", "ann", "", "{metadata: {namespace: a-1}}", "allow$"},

		{"a field that is enforced is admitted", "/fields", "root", "", tenant("t", "containerRegistries: {allowed: [x]}"), "allow$"},
		{"one that is not is refused", "/fields", "root", "", tenant("t", "rules: [{enforce: {a: b}}]"), "403 .*has no effect"},
		{"and draws a warning once it is stored", "/fields", "root", tenant("t", "rules: [{enforce: {a: b}}]"), tenant("t", "cordoned: true, rules: [{enforce: {a: b}}]"), "allow .*has no effect"},
		{"a Tenant can be deleted", "/tenants", "root", tenant("t", ""), "", "allow$"},
		{"unless it says otherwise", "/tenants", "root", tenant("t", "preventDeletion: true"), "", "403 .*preventDeletion"},
		{"or would take a namespace along unasked", "/tenants", "root", tenant("held", ""), "", "409 .*held-1"},
	} {
		who, metadata := strings.Fields(row.who), fake.Decode[metav1.PartialObjectMetadata](cmp.Or(row.next, row.old))
		request := admissionv1.AdmissionRequest{
			Operation: admissionv1.Update, Name: metadata.Name, Namespace: metadata.Namespace, Resource: metav1.GroupVersionResource(apis.Namespaces),
			UserInfo: authenticationv1.UserInfo{Username: who[0], Groups: who[1:]}, DryRun: new(slices.Contains(who, "dry")),
		}
		request.OldObject.Raw, _ = yaml.YAMLToJSON([]byte(row.old))
		request.Object.Raw, _ = yaml.YAMLToJSON([]byte(row.next))
		if row.old == "" {
			request.Operation = admissionv1.Create
		} else if row.next == "" {
			request.Operation = admissionv1.Delete
		}
		if have := answer(cluster{}, row.path, request); !regexp.MustCompile("^" + row.want).MatchString(have) {
			t.Errorf("%s: have %s, want %s", row.rule, have, row.want)
		}
	}
}

func TestAFailureIsNoVerdict(t *testing.T) {
	for want, c := range map[string]cluster{"allow": {}, "HTTP 503": {err: apierrors.NewServiceUnavailable("not ready")}} {
		if have := answer(c, "/cordon", admissionv1.AdmissionRequest{}); have != want {
			t.Errorf("have %s, want %s", have, want)
		}
	}
}

func TestANodeIsDeletedOnlyIfItsPodsCanBeListed(t *testing.T) {
	for code, wantAllowed := range map[int]bool{http.StatusOK: true, http.StatusInternalServerError: false} {
		apiServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(code)
			_, _ = w.Write([]byte(`{"apiVersion":"v1","kind":"PodList"}`))
		}))
		t.Cleanup(apiServer.Close)
		s := &server{listing: &keyed.Semaphore{Size: 1}, Config: Config{
			Authorizer: authz.NewAuthorizer(&fake.Reviews{}),
			Client:     kubernetes.NewForConfigOrDie(&rest.Config{Host: apiServer.URL}),
		}}
		request := &admissionv1.AdmissionRequest{Operation: admissionv1.Delete}
		request.OldObject.Raw = []byte(`{"kind":"Node","metadata":{"name":"n","labels":{"pool":"a"}}}`)
		err := s.node(t.Context(), &review{AdmissionRequest: request, caller: fake.Snapshot().UserAccess(fake.User("ann"))})
		if wantAllowed && err != nil || !wantAllowed && !apierrors.IsForbidden(err) {
			t.Errorf("with a list that answers %d, the delete gets %v", code, err)
		}
	}
}

func TestNestedManagedFieldsCostLittleMemory(t *testing.T) {
	const depth = 3000
	nested := strings.Repeat(`{"f:`+strings.Repeat("a", 200)+`":`, depth) + "{}" + strings.Repeat("}", depth)
	request := admissionv1.AdmissionRequest{Operation: admissionv1.Create, Namespace: "a-1"}
	request.Object.Raw = []byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"managedFields":[{"fieldsV1":` + nested + `}]}}`)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	response := answer(cluster{}, "/defaults", request)
	runtime.ReadMemStats(&after)
	if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; response != "allow" || allocated > 100 {
		t.Errorf("the review allocated %d MiB, and its response is %q", allocated, response)
	}
}
