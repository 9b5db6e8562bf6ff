package companion

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenantgate/tenantgate/e2e/cluster"
	. "github.com/tenantgate/tenantgate/e2e/harness"
	"github.com/tenantgate/tenantgate/internal/authz"
	"github.com/tenantgate/tenantgate/internal/guard"
	"github.com/tenantgate/tenantgate/tenancy"
)

// Some rules exist twice: in Go, and in the chart's CEL, so that they hold without the webhooks. Each table here runs
// through both. The cluster has no webhooks, so what the API server refuses, the CEL has refused.
func TestGoAndCELAgree(t *testing.T) {
	t.Parallel()
	s := NewSite(t)
	const values = `{standalone: true, ignoredGroups: [listed], configuration: {spec: {administrators: [{kind: User, name: configured}]}}}`
	Check(t, s.InstallAndStart(t.Context(), values, 1))
	w := s.World(t)
	w.Apply(`{kind: Tenant, metadata: {name: "@c"}, spec: {owners: [{kind: User, name: "@ben"}]}}`)
	w.Namespace("@c-1", "@c")
	w.Apply(`{kind: ClusterRoleBinding, metadata: {name: deployer}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view},
  subjects: [{kind: ServiceAccount, namespace: delivery, name: deployer}]}`)
	w.EditTenant("@a", `{spec: {namespaceOptions: {additionalMetadata: {labels: {cost: a}, annotations: {contact: a}}}}}`)
	// The pool of the tenant d has a node that is dedicated to a.
	w.Apply(`{kind: Tenant, metadata: {name: "@d"}, spec: {owners: [{kind: User, name: "@ben"}], nodeSelector: {pool: "@a"}}}`)
	w.Namespace("@d-1", "@d")
	w.Admin.Patch(Nodes+"/@n-a", `{spec: {taints: [{key: tenantgate.io/tenant, value: "@a", effect: NoSchedule}]}}`).Succeeds()
	w.EditTenant("@c", `{spec: {serviceOptions: {externalIPs: {allowed: [192.0.2.0/29, 198.51.100.1, "2001:db8::/64"]}}}}`)
	w.Apply(restrictedTenant)
	w.User("@rae").AwaitRight("create", "pods", "@r-1")
	w.Ann.AwaitRight("patch", "namespaces", "@a-1")
	w.Ben.AwaitRight("create", "pods", "@c-1", "@d-1")
	Becomes(t, Patience, "a pod on the dedicated node", func() int { return tryPod(w.Ben, "@d-1", `nodeName: "@n-a"`).Code }, 403)
	w.Admin.Kubectl("delete validatingwebhookconfiguration/tenantgate mutatingwebhookconfiguration/tenantgate").Succeeds()
	Becomes(t, Patience, "the refusal of a name", func() bool {
		return strings.Contains(w.Ann.Direct().Create(NamespaceManifest("delivery", `labels: {`+TenantLabel+`: "@a"}`), DryRun).Body, "tenantgate-owners")
	}, true)

	store := Got(tenancy.NewStore(s.Admin, tenancy.Options{Standalone: true, IgnoredGroups: []string{"listed"}}))
	store.FollowWorkloadRules()
	go store.Run(t.Context())
	snapshot := Got(store.Await(t.Context(), func(*tenancy.Snapshot) bool { return true }))

	callersAgree(w, snapshot)
	namespaceRulesAgree(w, snapshot)
	podRulesAgree(w)
	restrictionsAgree(w, snapshot)
	externalIPsAgree(w, snapshot)
	bindingLimitsAgree(w, snapshot)
	settingLimitsAgree(w, snapshot)
	onlyAdminOwnersSpread(w)
}

// agree compares both versions of a rule with the table. The API server's refusal must be a policy's.
func agree(w *World, what string, allowed, allowedByGo bool, response Answer) {
	w.Helper()
	Equal(w, "Go allows "+what, allowedByGo, allowed)
	if allowed {
		response.Succeeds()
	} else {
		response.Fails(403, "ValidatingAdmissionPolicy")
	}
}

// callersPolicy warns of each of the chart's tests of a caller that holds.
const callersPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: callers}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}]
  validations:
    {{- range list "system" "platform" "administrator" }}
    - {expression: {{ printf "!(%s)" (include (print "tenantgate.cel." .) $) | quote }}, message: is-{{ . }}}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: callers}
spec: {policyName: callers, validationActions: [Warn]}
`

func callersAgree(w *World, snapshot *tenancy.Snapshot) {
	chart := filepath.Join(w.TempDir(), "chart")
	Check(w, os.CopyFS(chart, os.DirFS(cluster.Chart())))
	Check(w, os.WriteFile(filepath.Join(chart, "templates", "callers.yaml"), []byte(callersPolicy), 0o600))
	// It goes through a file, since the harness would replace the @ in one of its patterns.
	rendered := w.Admin.Run(Tools.Helm, "template "+chart+" --show-only templates/callers.yaml", "").Succeeds()
	w.Admin.Kubectl("apply -f " + w.Site.Write("callers.yaml", []byte(rendered))).Succeeds()
	w.Apply(`{kind: ClusterRole, metadata: {name: templates}, rules: [{apiGroups: [""], resources: [podtemplates], verbs: [create]}]}
---
{kind: ClusterRoleBinding, metadata: {name: templates}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: templates},
  subjects: [{kind: Group, name: "system:authenticated"}, {kind: Group, name: "system:unauthenticated"}]}
---
{kind: ClusterRoleBinding, metadata: {name: root}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
  subjects: [{kind: User, name: root}]}`)

	tests := []string{"system", "platform", "administrator"}
	byCEL := func(caller user.Info) string {
		const template = `{"metadata":{"name":"t"},"template":{"spec":{"containers":[{"name":"c","image":"none"}]}}}`
		as := w.Admin.With(func(c *rest.Config) {
			c.Impersonate.UserName, c.Impersonate.Groups = caller.GetName(), caller.GetGroups()
		})
		warnings := strings.Join(as.Do("POST", Namespaces+"/default/podtemplates"+DryRun, template).Header.Values("Warning"), " ")
		return strings.Join(slices.DeleteFunc(slices.Clone(tests), func(test string) bool { return !strings.Contains(warnings, "is-"+test) }), " ")
	}
	authorizer := authz.NewAuthorizer(w.Admin.Typed().AuthorizationV1().SubjectAccessReviews())
	byGo := func(caller user.Info) string {
		holds := map[string]bool{
			"system":        tenancy.IsSystem(caller),
			"platform":      tenancy.IsPlatform(caller.GetName()),
			"administrator": Got(authorizer.IsAdministrator(w.Context(), snapshot.UserAccess(caller))),
		}
		return strings.Join(slices.DeleteFunc(slices.Clone(tests), func(test string) bool { return !holds[test] }), " ")
	}
	Becomes(w, Patience, "the policy", func() string { return byCEL(&user.DefaultInfo{Name: "root"}) }, "administrator")

	for _, row := range []struct{ name, group, want string }{
		{"ann", "", ""},
		{"root", "", "administrator"},
		{"configured", "", "administrator"},
		{"ann", "listed", "administrator"},
		{"ann", "system:masters", "administrator"},
		{"ann", "system:nodes", "system"},
		{"system:node:n", "", "system platform"},
		{"system:kube-scheduler", "", "system platform"},
		{"system:apiserver", "", "system platform"},
		{"system:apiserver-proxy", "", "platform"},
		{"system:cloud-controller-manager", "", "system platform"},
		{"system:serviceaccount:kube-system:coredns", "", "system"},
		{"system:serviceaccount:kube-system-2:coredns", "", ""},
		{"system:serviceaccount:openshift-dns:dns", "", "platform"},
		{"system:anonymous", "", ""},
		{"eks:node-manager", "", "platform"},
		{"aksService", "", "platform"},
		{"aksService2", "", ""},
		{"k3s-cloud-controller-manager", "", "platform"},
		{"service-12@container-engine-robot.iam.gserviceaccount.com", "", "platform"},
		{"service-x@container-engine-robot.iam.gserviceaccount.com", "", ""},
	} {
		caller := &user.DefaultInfo{Name: row.name, Groups: strings.Fields(row.group)}
		Equal(w, fmt.Sprint("Go's view of ", row), byGo(caller), row.want)
		Equal(w, fmt.Sprint("CEL's view of ", row), byCEL(caller), row.want)
	}
}

func namespaceRulesAgree(w *World, snapshot *tenancy.Snapshot) {
	ann, who := w.Ann.Direct(), snapshot.UserAccess(&user.DefaultInfo{Name: w.Real("@ann")})
	var manyLabels strings.Builder
	for i := range 200 {
		fmt.Fprintf(&manyLabels, "l%d: x, ", i)
	}
	edits := map[string]bool{
		"labels: {cost: b}":                                     false,
		"labels: {contact: b}":                                  true,
		"annotations: {contact: null}":                          false,
		"labels: {team: x}":                                     true,
		"annotations: {openshift.io/display-name: A}":           true,
		"annotations: {openshift.io.example.com/x: z}":          true,
		"labels: {" + EnforceLabel + ": restricted}":            true,
		"labels: {" + EnforceLabel + ": null}":                  false,
		"labels: {" + EnforceLabel + "-version: latest}":        true,
		"labels: {" + EnforceLabel + "-version: v1.0}":          false,
		"labels: {pod-security.kubernetes.io/warn: baseline}":   true,
		"labels: {" + TenantLabel + `: "@b"}`:                   false,
		"labels: {" + TenantLabel + ": null}":                   false,
		"annotations: {" + SelectorAnnotation + ": null}":       false,
		"labels: {" + manyLabels.String() + "}":                 false,
		"annotations: {a: " + strings.Repeat("x", 60<<10) + "}": true,
		"annotations: {a: " + strings.Repeat("x", 64<<10) + "}": false,
	}
	for _, metadata := range privilegedKeys {
		edits[metadata] = false
	}
	const path = Namespaces + "/@a-1"
	stored := func(response Answer) (namespace *corev1.Namespace) {
		Check(w, yaml.Unmarshal(response.Succeeds().Raw, &namespace))
		return namespace
	}
	for _, metadata := range slices.Sorted(maps.Keys(edits)) {
		patch := "{metadata: {" + metadata + "}}"
		err := guard.Namespace{}.ValidateUpdate(who, guard.ToOpenFields, stored(w.Admin.Get(path)), stored(w.Admin.Patch(path+DryRun, patch)))
		agree(w, fmt.Sprintf("%.100s", patch), edits[metadata], err == nil, ann.Patch(path+DryRun, patch))
	}

	for name, allowed := range map[string]bool{
		"web": true, "kubernetes": true, "openshifted": true,
		"kube-x": false, "openshift": false, "openshift-x": false, "delivery": false,
	} {
		err := guard.ValidateName(who, name, snapshot.Tenant(w.Real("@a")))
		agree(w, "the name "+name, allowed, err == nil, ann.Create(NamespaceManifest(name, `labels: {`+TenantLabel+`: "@a"}`), DryRun))
	}
}

func podRulesAgree(w *World) {
	const inPool = `nodeSelector: {pool: "@b"}, `
	for _, row := range []struct {
		spec                string
		withAPool, withNone bool
	}{
		{inPool, true, true},
		{`nodeSelector: {pool: "@a"}`, false, true},
		{inPool + `nodeName: "@n-b"`, true, false},
		{inPool + "tolerations: [{key: gpu, operator: Exists}]", true, true},
		{inPool + "tolerations: [{operator: Exists}]", true, false},
		{inPool + "tolerations: [{key: CriticalAddonsOnly, operator: Exists}]", true, false},
		{inPool + "tolerations: [{key: node-role.kubernetes.io/etcd, operator: Exists}]", true, false},
		{inPool + "tolerations: [{key: node-role.kubernetes.io/worker, operator: Exists}]", true, true},
		{inPool + `tolerations: [{key: tenantgate.io/tenant, value: "@b"}]`, true, false},
		{inPool + "tolerations: [{key: tenantgate.io/tenant, operator: Exists}]", false, false},
		{inPool + "priorityClassName: system-node-critical", false, false},
	} {
		podAgrees(w, "@b-1", row.spec, row.withAPool)
		podAgrees(w, "@c-1", row.spec, row.withNone)
	}
	for spec, allowed := range map[string]bool{
		"tolerations: [{key: gpu, operator: Exists}]": true,
		"tolerations: [{operator: Exists}]":           false,
		`nodeName: "@n-a"`:                            false,
	} {
		podAgrees(w, "@d-1", `nodeSelector: {pool: "@a"}, `+spec, allowed)
	}
}

func podAgrees(w *World, namespace, spec string, allowed bool) {
	w.Helper()
	var pod corev1.PodSpec
	var stored corev1.Namespace
	Check(w, yaml.Unmarshal([]byte(w.Real("{"+spec+"}")), &pod))
	Check(w, yaml.Unmarshal(w.Admin.Get(Namespaces+"/"+namespace).Succeeds().Raw, &stored))
	agree(w, spec+" in "+namespace, allowed, guard.ValidatePod(&pod, &stored) == nil, tryPod(w.Ben.Direct(), namespace, spec))
}

func externalIPsAgree(w *World, snapshot *tenancy.Snapshot) {
	for addresses, allowed := range map[string]bool{
		"":                       true,
		"192.0.2.7 198.51.100.1": true,
		"192.0.2.7 192.0.2.8":    false,
		"198.51.100.2":           false,
		"2001:db8::1":            true,
		"2001:db8:1::1":          false,
	} {
		service := corev1.ServiceSpec{ExternalIPs: strings.Fields(addresses)}
		reasons := guard.ValidateService(&service, &snapshot.Tenant(w.Real("@c")).Spec)
		manifest := serviceWith("@c-1", "", "externalIPs: "+string(Got(json.Marshal(service.ExternalIPs))))
		agree(w, addresses, allowed, reasons == nil, w.Ben.Direct().Create(manifest, DryRun))
	}
}

func settingLimitsAgree(w *World, snapshot *tenancy.Snapshot) {
	for _, row := range []struct {
		subjects, groups, resources int
		allowed                     bool
	}{
		{200, 1, 1, true},
		{201, 1, 1, false},
		{5, 10, 5, true},
		{1, 1, 251, false},
		{2, 63, 2, false},
	} {
		subject := fmt.Sprintf(`{kind: User, name: u, clusterResources: [{apiGroups: [%s], resources: [%s], operations: [List], selector: {}}]},`,
			strings.Repeat("g,", row.groups), strings.Repeat("r,", row.resources))
		manifest := `{kind: ProxySetting, metadata: {namespace: "@a-1", name: large}, spec: {subjects: [` + strings.Repeat(subject, row.subjects) + `]}}`
		_, body := Locate(w.Real(manifest))
		setting := &unstructured.Unstructured{}
		Check(w, setting.UnmarshalJSON([]byte(body)))
		refusal := snapshot.SettingRefusal(setting.GetNamespace(), nil, setting)
		agree(w, fmt.Sprintf("%+v", row), row.allowed, refusal == "", w.Ann.Direct().Create(manifest, DryRun))
	}
}

func bindingLimitsAgree(w *World, snapshot *tenancy.Snapshot) {
	const name, role = "large", "view"
	for _, row := range []struct {
		subjects, nameBytes int
		allowed             bool
	}{
		{1000, 8, true},
		{1001, 8, false},
		{1, 128<<10 - len(name+role), true},
		{1, 128<<10 - len(name+role) + 1, false},
	} {
		binding := &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}}
		binding.Kind, binding.Namespace, binding.Name = "RoleBinding", w.Real("@a-1"), name
		for i := range row.subjects {
			binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.UserKind, Name: fmt.Sprintf("u%0*d", row.nameBytes-1, i)})
		}
		refusal := snapshot.BindingRefusal(binding.Namespace, nil, binding)
		agree(w, fmt.Sprintf("%+v", row), row.allowed, refusal == "", w.Ann.Direct().Create(string(Got(yaml.Marshal(binding))), DryRun))
	}
}
