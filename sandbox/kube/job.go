package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pier/internal/plain"
)

// A job is as much of a batch/v1 Job as pier uses.
type job struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		BackoffLimit int                    `json:"backoffLimit"`
		Deadline     int                    `json:"activeDeadlineSeconds,omitempty"`
		KeepFor      int                    `json:"ttlSecondsAfterFinished"`
		Template     corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

const jobLabel = "batch.kubernetes.io/controller-uid"

// newJob runs a pod once. The cluster ends it at the deadline, and removes it soon after its end.
func newJob(meta metav1.ObjectMeta, spec corev1.PodSpec, deadline time.Duration) job {
	const keepFor = 15 // seconds, in which pier can learn how it ended
	j := job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: meta}
	j.Spec.Deadline, j.Spec.KeepFor = int(deadline.Seconds()), keepFor
	j.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels, Annotations: meta.Annotations}, Spec: spec}
	return j
}

func (j job) over() bool {
	return slices.ContainsFunc(j.Status.Conditions, func(c metav1.Condition) bool { return c.Status == metav1.ConditionTrue && c.Type != "Suspended" })
}

// podOf returns a Job's pod, or nil if it is still to come. If either has been deleted, the error wraps [fs.ErrNotExist].
func (e *Engine) podOf(ctx context.Context, name string) (job, *corev1.Pod, error) {
	j, err := get[job](ctx, e.cluster, jobs(), name)
	var found []corev1.Pod
	if err == nil {
		found, err = list[corev1.Pod](ctx, e.cluster, pods(), withLabel(jobLabel, string(j.UID)))
	}
	switch {
	case apierrors.IsNotFound(err), err == nil && gone(j, found):
		return j, nil, fmt.Errorf("the pod of %s: %w", name, fs.ErrNotExist)
	case err != nil || len(found) == 0:
		return j, nil, err
	}
	return j, &found[0], nil
}

func gone(j job, its []corev1.Pod) bool {
	started := j.Spec.Deadline == 0
	return j.DeletionTimestamp != nil || len(its) == 0 && (started || j.over()) || len(its) > 0 && its[0].DeletionTimestamp != nil
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	all := statuses(pod)
	if i := slices.IndexFunc(all, func(s corev1.ContainerStatus) bool { return s.Name == container }); i >= 0 {
		return all[i]
	}
	return corev1.ContainerStatus{}
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded || statusOf(pod, mainContainer).State.Terminated != nil
}

var (
	errEnded     = errors.New("the pod ended as it started")
	errTurnedOut = errors.New("the pod's node had no room for it")
	errNoImage   = errors.New("the cluster could not get it")
)

// awaitRunning waits for one of a Job's containers, and tells the user what holds it up.
func (e *Engine) awaitRunning(ctx context.Context, name, container string) (*corev1.Pod, error) {
	const slow = 8 * time.Second
	told := ""
	for p := newPoll(); ; {
		j, pod, err := e.podOf(ctx, name)
		if errors.Is(err, fs.ErrNotExist) && told != "" {
			return nil, fmt.Errorf("the cluster did not start the pod: %s", told)
		} else if err != nil {
			return nil, err
		}
		if pod != nil {
			if err := failure(pod); err != nil || statusOf(pod, container).State.Running != nil {
				return pod, err
			}
		}
		if p.elapsed() > slow {
			news, err := e.obstacle(ctx, j, pod)
			if err != nil {
				return nil, err
			}
			if news != "" && news != told {
				told = news
				fmt.Fprintf(e.progress, "pier: waiting for the cluster: %s\n", news)
			}
		}
		if err := p.wait(ctx); err != nil {
			return nil, err
		}
	}
}

// failure says why a pod that has not started never will.
func failure(pod *corev1.Pod) error {
	if ended(pod) && pod.Status.Reason != "" {
		return fmt.Errorf("%w: %s", errTurnedOut, plain.Line(pod.Status.Message))
	}
	said := ""
	for _, status := range statuses(pod) {
		if waiting := status.State.Waiting; waiting != nil && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, waiting.Reason) {
			return fmt.Errorf("%w: %s", errNoImage, plain.Line(waiting.Message))
		}
		if end := status.State.Terminated; end != nil && end.ExitCode != 0 {
			said = cmp.Or(said, strings.TrimSpace(fmt.Sprintf("%s, status %d: %s", end.Reason, end.ExitCode, end.Message)))
		}
	}
	if ended(pod) {
		return fmt.Errorf("%w: %s", errEnded, plain.Line(cmp.Or(said, "with status 0")))
	}
	return nil
}

// obstacle returns the cluster's latest word on a pod. A refusal to make it is an error, unless a quota is only full.
func (e *Engine) obstacle(ctx context.Context, j job, pod *corev1.Pod) (string, error) {
	uid := j.UID
	if pod != nil {
		uid = pod.UID
	}
	found, err := list[corev1.Event](ctx, e.cluster, events(), selector{"fieldSelector", "involvedObject.uid=" + string(uid)})
	found = slices.DeleteFunc(found, func(event corev1.Event) bool {
		return event.Type != corev1.EventTypeWarning && event.Reason != "Pulling"
	})
	if len(found) == 0 {
		return "", err
	}
	last := slices.MaxFunc(found, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	said := plain.Line(last.Message)
	if _, reason, forbidden := strings.Cut(said, " is forbidden: "); forbidden {
		said = reason // what is before it names a new pod at each try
	}
	if pod == nil && last.Reason == "FailedCreate" && !overQuota(said) && (said != plain.Line(last.Message) || strings.Contains(said, "denied")) {
		return "", errors.New("the cluster refuses the pod: " + said)
	}
	return said, nil
}

// lastSeen allows for the newer kind of event, such as the scheduler's, which has no LastTimestamp.
func lastSeen(event corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}

func overQuota(message string) bool { return strings.Contains(message, "exceeded quota") }
