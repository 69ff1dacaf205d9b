// Leads Pi's classifier calls to pier's decision models, whose keys are on the host.
import type * as Ai from "@earendil-works/pi-ai";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { ask, askNow, describe } from "./link.ts";

type Classifier = Ai.ModelTypeMap["classifier"];

export function withDeciders(models: Pi.ModelRuntime): Pi.ModelRuntime {
	const [known, available, classify] = [models.getModelsOfType.bind(models), models.getAvailableOfType.bind(models), models.classify.bind(models)];
	// A provider that an extension has registered makes its own requests.
	const registered = ({ provider }: { provider: string }) => models.getRegisteredProviderIds().includes(provider);
	const merged = (type: Ai.ModelType, found: readonly Ai.AnyModel[], provider: string | undefined, onlyAvailable: boolean) => {
		if (type !== "classifier") return found;
		const piers = (askNow<Classifier[]>("deciders", onlyAvailable) ?? []).filter((model) => !registered(model) && (!provider || model.provider === provider));
		return [...piers.map((model) => ({ ...model, type })), ...found.filter(registered)];
	};
	return Object.assign(models, {
		getModelsOfType: (type: Ai.ModelType, provider?: string) => merged(type, known(type, provider), provider, false),
		getModelOfType: (type: Ai.ModelType, provider: string, id: string) => models.getModelsOfType(type, provider).find((model) => model.id === id),
		getAvailableOfType: async (type: Ai.ModelType, provider?: string, options?: Ai.AuthOperationOptions) =>
			merged(type, await available(type, provider, options), provider, true),
		async classify(model: Classifier, request: Ai.ClassifierContext, options?: Ai.ModelsClassifierOptions): Promise<Ai.ClassifierResult> {
			if (registered(model)) return classify(model, request, options);
			const { api, provider, id } = model;
			return ask<Ai.ClassifierResult>("decide", { provider, id, request }, options?.signal).catch((error) => ({
				api, provider, model: id, answers: {}, stopReason: "error", errorMessage: describe(error), timestamp: Date.now(),
			}));
		},
	});
}
