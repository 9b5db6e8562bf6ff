package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/tenantgate/tenantgate/e2e/harness"
)

// A small body can take hundreds of times its size once it is decoded. These tests send such bodies wherever one of the
// servers decodes what a tenant wrote.

// tinyObjects returns a JSON array of objects that each have four tokens.
func tinyObjects(count int) string { return "[" + strings.Repeat(`{"a":0},`, count-1) + `{"a":0}]` }

const (
	tooManyTokens = "keys, values and brackets"
	withAnAlias   = `{apiVersion: v1, kind: %s, metadata: {name: "%s", labels: {a: &x b, c: *x}}}`
)

func TestALargeNodeIsRefused(t *testing.T) {
	w := NewWorld(t)
	withLabels := func(count int) Answer {
		labels := make([]string, count)
		for i := range labels {
			labels[i] = fmt.Sprintf(`"l%d":""`, i)
		}
		return w.Ann.Do(http.MethodPatch, AnnsNode+DryRun, `{"metadata":{"labels":{`+strings.Join(labels, ",")+`}}}`, MergePatch)
	}
	Becomes(t, Patience, "9,000 labels", func() int { return withLabels(9_000).Code }, 200)
	withLabels(11_000).Fails(413, tooManyTokens, "at most 50000")

	manifest := fmt.Sprintf(withAnAlias, "Node", "@n-a")
	w.Ann.Do(http.MethodPatch, AnnsNode+"?fieldManager=ann", manifest, ApplyPatch).Fails(413, "Send it as JSON")
	w.Ann.Do(http.MethodPatch, AnnsNode+"?fieldManager=ann", ToJSON(manifest), ApplyPatch).Succeeds()
}

func TestALargeObjectIsLeftToAnAdministrator(t *testing.T) {
	w := NewWorld(t)
	widgets := w.CustomKind("Widget", "Namespaced")
	const inNamespace = "/apis/@.example.com/v1/namespaces/@a-2/widgets"
	w.Apply(`{kind: ClusterRole, metadata: {name: "@widgets"}, rules: [{apiGroups: ["@.example.com"], resources: [widgets], verbs: [list, patch]}]}`)
	w.EditTenant("@a", `{spec: {owners: [{kind: User, name: "@ann", clusterRoles: [admin, capsule-namespace-deleter, "@widgets"]}]}}`)
	for name, count := range map[string]int{"medium": 12_000, "large": 51_000} {
		const widget = `{"apiVersion":"@.example.com/v1","kind":"Widget","metadata":{"name":%q,"finalizers":["example.com/one"]},"spec":%s}`
		w.Admin.Do(http.MethodPost, inNamespace, fmt.Sprintf(widget, name, tinyObjects(count))).Succeeds()
	}

	const named, asYAML = "?fieldSelector=metadata.name%3D", "Accept: application/yaml"
	w.Ann.ComesToSee(Patience, widgets+named+"large", "@a-2/large")
	w.Ann.Get(widgets+named+"medium", asYAML).Succeeds()
	Contains(t, w.Ann.Get(widgets+named+"large", asYAML).Body, "code: 413", "Ask for JSON")

	w.Ann.Remove(Namespaces + "/@a-2").Succeeds()
	Becomes(t, Patience, "her own rights", func() bool { return w.Ann.HasRight("patch", "secrets", "@a-2") }, false)
	const unstick = `{metadata: {finalizers: null}}`
	Becomes(t, Patience, "the large one", func() int { return w.Ann.Patch(inNamespace+"/large", unstick).Code }, 413)
	w.Ann.Patch(inNamespace+"/medium", unstick).Succeeds()
	w.Admin.Patch(inNamespace+"/large", unstick).Succeeds()
}

func TestALargeBodyIsNotDecoded(t *testing.T) {
	w := NewWorld(t)
	padded := func(manifest string, count int) string {
		return `{"padding":` + tinyObjects(count) + "," + strings.TrimPrefix(ToJSON(manifest), "{")
	}

	const reviews = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
	w.Ann.Do(http.MethodPost, reviews, padded(`{spec: {namespace: "@a-1"}}`, 400)).Succeeds()
	w.Ann.Do(http.MethodPost, reviews, padded(`{spec: {namespace: "@a-1"}}`, 600)).Fails(413, tooManyTokens)

	// The proxy looks for the name in a refused create, to say that the namespace is there already.
	member := w.Team()[1]
	const existing = `{metadata: {name: "@a-1"}}`
	Becomes(t, Patience, "a member's create", func() int {
		return member.Do(http.MethodPost, Namespaces, padded(existing, 40_000)).Code
	}, 409)
	member.Do(http.MethodPost, Namespaces, padded(existing, 60_000)).Fails(403)

	const apply = Namespaces + "/@new?fieldManager=ann&dryRun=All"
	manifest := fmt.Sprintf(withAnAlias, "Namespace", "@new")
	w.Ann.Do(http.MethodPatch, apply, manifest, ApplyPatch).Fails(413, "Send it as JSON")
	w.Ann.Do(http.MethodPatch, apply, padded(manifest, 13_000), ApplyPatch).Fails(413, tooManyTokens)
	w.Ann.Do(http.MethodPatch, apply, ToJSON(manifest), ApplyPatch).Succeeds()
}

func TestTheCompanionRefusesALargePod(t *testing.T) {
	w := NewWorld(t)
	withVariables := func(count int) Answer {
		const pod = `{"metadata":{"name":"p"},"spec":{"containers":[{"name":"c","image":"none","env":[%s{"name":"a"}]}]}}`
		return w.Ann.Do(http.MethodPost, Namespaces+"/@a-1/pods"+DryRun, fmt.Sprintf(pod, strings.Repeat(`{"name":"a"},`, count)))
	}
	Becomes(t, Patience, "a pod that waits for its turn", func() int { return withVariables(3_000).Code }, 201)
	withVariables(51_000).Fails(413, "admission webhook", tooManyTokens)
}

func TestForgedManagedFieldsAreLimited(t *testing.T) {
	w := NewWorld(t)
	// The API server keeps the managedFields that a client sends, also for fields that do not exist.
	forged := func(apiVersion string, count int) string {
		fields := make([]string, count)
		for i := range fields {
			fields[i] = fmt.Sprintf(`"f:%d":{"f:a":{}}`, i)
		}
		const entry = `"managedFields":[{"manager":"m","operation":"Update","apiVersion":%q,"fieldsType":"FieldsV1","fieldsV1":{%s}}]`
		return fmt.Sprintf(entry, apiVersion, strings.Join(fields, ","))
	}
	patchNamespace := func(count int) Answer {
		return w.Ann.Do(http.MethodPatch, Namespaces+"/@a-1"+DryRun, `{"metadata":{"labels":{"a":"b"},`+forged("v1", count)+`}}`, MergePatch)
	}
	Becomes(t, Patience, "a few fields", func() int { return patchNamespace(2_000).Code }, 200)
	patchNamespace(4_000).Fails(403, "65536 bytes of managedFields")

	createSetting := func(count int) Answer {
		const version = "capsule.clastix.io/v1beta1"
		return w.Ann.Do(http.MethodPost, "/apis/"+version+"/namespaces/@a-1/proxysettings"+DryRun, `{"apiVersion":"`+version+
			`","kind":"ProxySetting","metadata":{"name":"s",`+forged(version, count)+`},"spec":{"subjects":[{"kind":"User","name":"u"}]}}`)
	}
	createSetting(2_000).Succeeds()
	createSetting(4_000).Fails(403, "65536 bytes of managedFields")

	const setting = `{kind: ProxySetting, metadata: {namespace: "@a-1", name: s, finalizers: [%s]}, spec: {subjects: [{kind: User, name: u}]}}`
	w.Ann.Create(fmt.Sprintf(setting, strings.Repeat("a/b,", 12_000)), DryRun).Succeeds()
	w.Ann.Create(fmt.Sprintf(setting, strings.Repeat("a/b,", 14_000)), DryRun).Fails(403, "finalizers")
}
