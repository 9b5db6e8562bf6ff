package e2e

import (
	"fmt"
	"testing"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

func TestPlainRBAC(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	check(t, s.install(t.Context(), "{membership: all, webhook: {enabled: false}}", 0))
	w := s.emptyWorld(t)
	w.admin.sees(crds, "")
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations", "validatingadmissionpolicies", "validatingadmissionpolicybindings"} {
		w.admin.sees("/apis/admissionregistration.k8s.io/v1/"+resource, "")
	}
	w.admin.proxyCommand("check").succeeds()
	for _, name := range []string{"@web", "@jobs", "@other"} {
		w.namespace(name, "")
		w.configMap(name + "/c")
	}
	w.node("@n", "")
	max := w.user("@max")
	equal(t, "a member nowhere", max.get(namespaces).body, max.direct().get(namespaces).body)

	w.bind("@web", "edit", "@max")
	max.comesToSee(promise, configMaps, "@web/c")
	max.sees(namespaces, "@web")
	max.get(namespaces + "/@other").fails(404)
	max.sees(nodes, "")
	max.kubectl("auth can-i list configmaps -A").succeeds("yes")
	max.kubectl("auth can-i get namespace/@other").exits(1, "no")
	max.proxyCommand("explain").succeeds("@web: by the subjects of RoleBinding @web/edit-@max")
	w.admin.proxyCommand("explain --as @max --membership=all list configmaps").succeeds("allowed, filtered", "namespace @web")

	spaces, objects := max.watch(namespaces+"?watch=1"), max.watch(configMaps+"?watch=1")
	spaces.expect("ADDED @web")
	objects.expect("ADDED @web/c")
	binding := w.bind("@jobs", "view", "@max")
	spaces.expect("ADDED @jobs")
	objects.expect("ADDED @jobs/c")
	w.admin.remove(binding).succeeds()
	spaces.expect("DELETED @jobs")
	objects.expect("DELETED @jobs/c")
	w.configMap("@jobs/hidden", "@other/hidden", "@web/d")
	objects.expect("ADDED @web/d")

	// Nobody becomes restricted.
	w.grant(max, `{apiGroups: [""], resources: [nodes, namespaces], verbs: [list, patch]}`)
	contains(t, max.get(namespaces).names(), "@other", cluster.Release)
	max.label(nodes+"/@n", "kubernetes.io/hostname: any").succeeds()

	own, operator := w.account("@web", "own"), w.account("@other", "operator")
	w.apply(`{kind: RoleBinding, metadata: {namespace: "@web", name: lure}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [
  {kind: ServiceAccount, namespace: "@other", name: operator}, {kind: Group, name: "system:serviceaccounts:@other"}, {kind: Group, name: "system:authenticated"},
  {kind: ServiceAccount, namespace: "@web", name: own}]}`)
	own.comesToSee(promise, configMaps, "@web/c @web/d")
	operator.sees(configMaps, "403")
	w.user("@nobody").sees(namespaces, "403")
	invite := func(names string) {
		w.admin.patch(namespaces+"/@web", fmt.Sprintf(`{metadata: {annotations: {tenantgate.io/members: %q}}}`, names)).succeeds()
	}
	invite("someone,\n system:serviceaccount:@other:operator ")
	operator.comesToSee(promise, configMaps, "@web/c @web/d")
	invite("someone")
	operator.comesToSee(promise, configMaps, "403")
}

func TestMembershipEverywhereBesideTenants(t *testing.T) {
	w := newWorld(t)
	everywhere := w.site.replica(t, "--membership=all")
	w.configMap("@a-1/c", "@b-1/c", "@free/c")
	w.bind("@free", "view", "@ann")
	ann := w.ann.via(everywhere)
	ann.comesToSee(promise, configMaps, "@a-1/c @free/c")
	ann.sees(namespaces, "@a-1 @a-2 @free")
	ann.sees(nodes, "@n-a")
	w.ben.via(everywhere).sees(namespaces, "@b-1")
	w.ann.sees(configMaps, "@a-1/c")

	// Such a namespace has no owner, so it has nothing to share.
	w.apply(`{kind: ProxySetting, metadata: {namespace: "@free", name: s}, spec: {subjects: [{kind: User, name: "@guest"}]}}`)
	w.bind("@free", "view", "@max")
	w.user("@max").via(everywhere).comesToSee(promise, namespaces, "@free")
	w.user("@guest").via(everywhere).sees(namespaces, "403")
}
