package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestOwnersRemoveFinalizersInATerminatingNamespace(t *testing.T) {
	w := newWorld(t)
	const stuck, objects = namespaces + "/@a-2/configmaps/stuck", namespaces + "/@a-2/configmaps"
	w.editTenant("@a", `{spec: {owners: [{kind: User, name: "@ann"}, {kind: User, name: "@viewer", clusterRoles: [view]}]}}`)
	w.bind("@a-2", "edit", "@max")
	w.apply(`{kind: ConfigMap, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one, example.com/two]}, data: {a: b}}`)
	w.apply(`{kind: Secret, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one]}}`)
	w.ann.remove(namespaces + "/@a-2").succeeds()
	viewer := w.user("@viewer")
	becomes(t, patience, "the RoleBindings", func() []string { return w.bindings("@a-2") }, nil)
	becomes(t, patience, "her own rights", func() bool {
		return w.ann.hasRight("get", "configmaps", "@a-2") || viewer.hasRight("get", "configmaps", "@a-2")
	}, false)
	becomes(t, patience, "its deletion", func() bool { return w.admin.get(stuck).meta().DeletionTimestamp != nil }, true)

	w.ann.comesToSee(promise, objects, "@a-2/stuck")
	w.ann.kubectl("get secrets -n @a-2").succeeds("stuck")
	w.ann.kubectl("auth can-i list configmaps -n @a-2").succeeds("yes")
	w.ann.kubectl("auth can-i --list -n @a-2").succeeds("configmaps")
	w.ann.proxyCommand("explain patch configmaps/stuck -n @a-2").succeeds("allowed", "only to remove finalizers")
	watch := w.ann.watch(objects + "?watch=1")
	watch.expect("ADDED @a-2/stuck")

	viewer.get(stuck).succeeds()
	viewer.get(namespaces + "/@a-2/secrets/stuck").fails(403)
	for _, other := range []*actor{viewer, w.ben, w.user("@max")} {
		other.patch(stuck, `{metadata: {finalizers: null}}`).fails(403)
	}
	w.ben.get(stuck).fails(403)
	w.ann.get(namespaces + "/@a-2/nodes").fails(403)
	w.ann.patch(stuck, `{metadata: {finalizers: null}, data: {a: c}}`).fails(403, "remove finalizers")
	w.ann.patch(stuck, `{metadata: {finalizers: null, labels: {a: b}}}`).fails(403, "remove finalizers")
	w.ann.patch(stuck+"?dryRun=All", `{metadata: {finalizers: null}}`).succeeds()
	w.ann.create(`{kind: ConfigMap, metadata: {namespace: "@a-2", name: more}}`).fails(403)
	w.ann.apply(`{kind: ConfigMap, metadata: {namespace: "@a-2", name: more}}`).fails(404)
	equal(t, "the finalizers", len(w.admin.get(stuck).meta().Finalizers), 2)

	w.ann.kubectl(`patch configmap stuck -n @a-2 --type=json -p [{"op":"remove","path":"/metadata/finalizers/0"}]`).succeeds("patched")
	equal(t, "the finalizers", watch.expect("MODIFIED @a-2/stuck").Object.Finalizers, []string{"example.com/two"})
	w.ann.patch(stuck, `{metadata: {finalizers: null}}`).succeeds()
	watch.expect("DELETED @a-2/stuck")
	w.ann.run(tools.Kubectl, "edit secret stuck -n @a-2", "", "KUBE_EDITOR=sed -i.old /example.com/d").succeeds("edited")
	w.ann.comesToSee(patience, namespaces, "@a-1")
}

// This runs alone, since a change of a role by another test would refuse the old version by chance.
func TestATerminatingNamespaceShowsNothingOfItsFormerTenant(t *testing.T) {
	w := shared.world(t)
	const objects = namespaces + "/@b-1/configmaps"
	w.awaitResumable(w.site.proxy)
	w.configMap("@b-1/bens")
	bens := w.admin.get(objects).list().ResourceVersion
	w.admin.remove(objects + "/bens").succeeds()
	w.namespace("@b-1", "@a")
	w.apply(`{kind: ConfigMap, metadata: {namespace: "@b-1", name: stuck, finalizers: [example.com/one]}}`)
	w.ann.awaitRight("delete", "namespaces", "@b-1")
	w.ann.remove(namespaces + "/@b-1").succeeds()
	becomes(t, patience, "her own rights", func() bool { return w.ann.hasRight("list", "configmaps", "@b-1") }, false)
	time.Sleep(promise)

	anns := w.ann.get(objects).list().ResourceVersion
	w.ann.sees(objects+"?resourceVersionMatch=Exact&resourceVersion="+anns, "@b-1/stuck")
	w.ann.sees(objects+"?resourceVersionMatch=Exact&resourceVersion="+bens, "410")
	w.ann.watch(objects + "?watch=1&resourceVersion=" + bens).expect("ERROR 410")
	watch := w.ann.watch(objects + "?watch=1&resourceVersion=" + anns)
	w.ann.patch(objects+"/stuck", `{metadata: {finalizers: null}}`).succeeds()
	becomes(t, patience, "her watch", func() string { return watch.next(patience).String() }, "DELETED @b-1/stuck")
}

// Controllers write to an object while its namespace goes, and a patch must not fail for that.
func TestAFinalizerIsRemovedWhileOthersWrite(t *testing.T) {
	w := newWorld(t)
	const stuck = namespaces + "/@a-2/secrets/stuck"
	ann, before := w.interruptible(w.ann)
	var writes atomic.Uint64
	write := func() { w.admin.label(stuck, fmt.Sprintf("written: v%d", writes.Add(1))) }
	isRealPatch := func(r *http.Request) bool { return r.Method == http.MethodPatch && !isDryRun(r) }
	w.apply(`{kind: Secret, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one, example.com/two, example.com/three]}}`)
	w.ann.remove(namespaces + "/@a-2").succeeds()
	becomes(t, patience, "her own rights", func() bool { return w.ann.hasRight("patch", "secrets", "@a-2") }, false)
	becomes(t, patience, "her first patch", func() int { return ann.patch(stuck, `{}`).code }, 200)

	before(isDryRun, write)
	ann.patch(stuck, `{metadata: {finalizers: [example.com/two, example.com/three]}}`).succeeds()
	before(isRealPatch, write)
	ann.patch(stuck, `{metadata: {finalizers: [example.com/three]}}`).succeeds()
	before(isDryRun, write)
	ann.patch(stuck, `{metadata: {finalizers: null, labels: {a: b}}}`).fails(403, "remove finalizers")
	before(isRealPatch, write)
	ann.patch(stuck, fmt.Sprintf(`{metadata: {finalizers: null, resourceVersion: %q}}`, w.admin.get(stuck).meta().ResourceVersion)).fails(409, "has been modified")
	var keepWriting func()
	keepWriting = func() { write(); before(isDryRun, keepWriting) }
	before(isDryRun, keepWriting)
	ann.patch(stuck, `{metadata: {finalizers: null}}`).fails(409, "kept changing")
	equal(t, "the finalizers", w.admin.get(stuck).meta().Finalizers, []string{"example.com/three"})
	w.admin.patch(stuck, `{metadata: {finalizers: null}}`).succeeds()
}
