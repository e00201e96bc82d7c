import torch


def fit(inputs, targets, steps=30):
    model = torch.nn.Linear(inputs.shape[1], 1)
    for _ in range(steps):
        model.zero_grad()
        residuals(model, inputs, targets).square().mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.1 * parameter.grad
    return model


def residuals(model, inputs, targets):
    return model(inputs).squeeze(1) - targets


def leverage(inputs):
    design = torch.cat([inputs, torch.ones(len(inputs), 1)], dim=1)
    return (design @ torch.linalg.pinv(design)).diagonal()


def self_influence(model, inputs, targets):
    return residuals(model, inputs, targets).detach().square() * leverage(inputs)
