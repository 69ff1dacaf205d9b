package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pier/internal/plain"
	"pier/sandbox"
)

// The policies in deploy/kubernetes select by the first two labels.
const (
	labelName      = "app.kubernetes.io/name"
	labelComponent = "app.kubernetes.io/component"
	labelOwner     = "pier.owner"
	labelProject   = "pier.project"

	componentSandbox = "sandbox"
	componentScout   = "scout"

	noteAnnotation = "pier.note"
)

// A note holds what a label could not, such as paths.
type note struct {
	Version int               `json:"version"`
	Name    string            `json:"name"`
	Labels  map[string]string `json:"labels"`
	Volumes []string          `json:"volumes,omitempty"` // those that end with the pod
}

func labelsOf(component string) map[string]string {
	return map[string]string{labelName: "pier", labelComponent: component}
}

func (e *Engine) ownObjects() selector { return withLabel(labelOwner, e.tag("owner", "")) }

func (e *Engine) projectTag(c sandbox.Container) string {
	project := c.Project()
	return e.tag("project", project.Home.ProjectID(project.Root))
}

func (e *Engine) meta(c sandbox.Container, n note) metav1.ObjectMeta {
	labels := labelsOf(componentSandbox)
	labels[labelOwner], labels[labelProject] = e.tag("owner", ""), e.projectTag(c)
	n.Version, n.Labels = 1, c.Labels
	text, _ := json.Marshal(n) // it holds only strings
	return metav1.ObjectMeta{Name: e.object(n.Name), Labels: labels, Annotations: map[string]string{noteAnnotation: string(text)}}
}

func noteOn(meta metav1.ObjectMeta) (n note) {
	_ = json.Unmarshal([]byte(meta.Annotations[noteAnnotation]), &n) // one that cannot be read has no labels, and so is in no list
	return n
}

// State reports on a container. One that is still to start counts as running.
func (e *Engine) State(ctx context.Context, name string) (sandbox.State, error) {
	_, pod, err := e.podOf(ctx, e.object(name))
	if err != nil || pod == nil || !ended(pod) {
		return sandbox.State{Running: err == nil}, err
	}
	// The runtime may hear of a container's end before it hears of the reason.
	state := sandbox.State{ExitCode: 128 + 9, MaybeOutOfMemory: true}
	if end := statusOf(pod, mainContainer).State.Terminated; end != nil {
		state.ExitCode, state.OutOfMemory = int(end.ExitCode), end.Reason == "OOMKilled"
	}
	if pod.Status.Reason != "" {
		state.Cause = "the cluster ended it: " + plain.Line(cmp.Or(pod.Status.Message, pod.Status.Reason))
	}
	return state, nil
}

// List returns the containers and volumes that carry all the labels.
func (e *Engine) List(ctx context.Context, labels map[string]string) (found []sandbox.Resource, err error) {
	wanted := func(meta metav1.ObjectMeta) (note, bool) {
		n := noteOn(meta)
		return n, sandbox.HasLabels(n.Labels, labels) && meta.DeletionTimestamp == nil && meta.Name == e.object(n.Name)
	}
	ownJobs, err := list[job](ctx, e.cluster, jobs(), e.ownObjects())
	if err != nil {
		return nil, err
	}
	for _, j := range ownJobs {
		n, ok := wanted(j.ObjectMeta)
		if !ok {
			continue
		}
		its, err := list[corev1.Pod](ctx, e.cluster, pods(), withLabel(jobLabel, string(j.UID)))
		if err != nil {
			return nil, err
		}
		found = append(found, sandbox.Resource{Name: n.Name, Labels: n.Labels, Running: !gone(j, its) && (len(its) == 0 || !ended(&its[0]))})
		for _, volume := range n.Volumes {
			found = append(found, sandbox.Resource{Name: volume, Labels: n.Labels, Volume: true})
		}
	}
	ownClaims, err := list[metav1.PartialObjectMetadata](ctx, e.cluster, claims(), e.ownObjects())
	for _, claim := range ownClaims {
		if n, ok := wanted(claim.ObjectMeta); ok {
			found = append(found, sandbox.Resource{Name: n.Name, Labels: n.Labels, Volume: true})
		}
	}
	return found, err
}

// Remove deletes a volume or a container. It waits for a container's processes to end, unless its node has stopped answering.
func (e *Engine) Remove(ctx context.Context, r sandbox.Resource) error {
	name := e.object(r.Name)
	if r.Volume {
		return e.remove(ctx, claims(), name, "")
	}
	j, err := get[job](ctx, e.cluster, jobs(), name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if err := e.remove(ctx, jobs(), name, string(j.UID)); err != nil {
		return err
	}
	for p := newPoll(); p.elapsed() < time.Minute; {
		its, err := list[corev1.Pod](ctx, e.cluster, pods(), withLabel(jobLabel, string(j.UID)))
		if err != nil || !slices.ContainsFunc(its, func(pod corev1.Pod) bool { return !ended(&pod) }) {
			return err
		}
		if err := p.wait(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintf(e.progress, "pier: the cluster is still ending the pod of %s\n", name)
	return nil
}
