"""`evaluate`: a model's scores on rows whose target is known."""

from dataclasses import replace
from typing import Unpack

from outfold.data.target import Task
from outfold.exceptions import InputError, OptionError
from outfold.findings import Finding
from outfold.io.readers import TableSource, read_batches
from outfold.metrics.scoring import compute_scores, list_reported_metrics
from outfold.model.model import Model
from outfold.parallel.threads import limit_threads
from outfold.results.evaluation import EvaluationResult
from outfold.workflow.batch_evaluation import evaluate_batches
from outfold.workflow.challenger import Challenger
from outfold.workflow.keywords import EvaluateKeywords, FilePath, document_options
from outfold.workflow.model_argument import resolve_model
from outfold.workflow.options import EvaluateOptions, TableOptions


@document_options(EvaluateOptions)
def evaluate(
    model: Model | FilePath, data: TableSource, *, output: FilePath | None = None, **keywords: Unpack[EvaluateKeywords]
) -> EvaluationResult:
    """Score a model on a table that has the target, and check for drift and degradation.

    Parameters
    ----------
    model : Model or path
        A model, a model file, or the directory that `fit` wrote.
    data : path or frame
        The rows, with the model's inputs and its target.
    output : path, optional
        The HTML report to write.

    Returns
    -------
    EvaluationResult
        The scores, the findings, and the segment, comparison, lift and cut-off tables.
    """
    options, model_name = EvaluateOptions.from_keywords(keywords), "" if isinstance(model, Model) else str(model)
    model = resolve_model(model, output, [data])
    if options.threshold is not None:
        if model.target.task is not Task.BINARY:
            raise OptionError(f"`threshold=` is for binary tasks, and this one is {model.target.task}.")
        model = replace(model, threshold=options.threshold)
    with limit_threads(options.threads):
        raw_tables = read_batches(data, options.read_options)
        first_table, challenger = next(raw_tables), None
        if options.against is not None:
            challenger = Challenger.from_argument(options.against, model, first_table, output)
        result = evaluate_batches(model, first_table, raw_tables, options.by, challenger)
    result = replace(result, model_name=model_name)
    if output is not None:
        result.save(output)
    return result


def evaluate_test_table(
    model: Model, options: TableOptions, metric: str
) -> tuple[EvaluationResult | None, list[Finding]]:
    """Evaluate the finished `model` of a fit for `metric` on `options.test`, if that table has any label.

    Unreadable labels, such as a competition's placeholders, give a finding, since they must not cost the fit.
    """
    if options.test is None:
        return None, []
    raw_tables = read_batches(options.test, options.read_options)
    first_table = next(raw_tables)
    if first_table.find_column_name(model.target.name) is None:
        return None, []
    try:
        result = evaluate_batches(model, first_table, raw_tables)
    except InputError as error:
        return None, [Finding("unscored_test", (model.target.name,), str(error), "The test table has no scores.")]
    unscored = [name for name in list_reported_metrics(result.predictions, metric) if name not in result.scores]
    scores = compute_scores(result.predictions, unscored) if unscored else {}
    return replace(result, scores=scores | result.scores), []
