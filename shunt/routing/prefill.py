"""The prefill router: trained heads score each target from an encoder's vector for the prompt."""

from shunt.config.routers.prefill import Prefill
from shunt.config.trained import Checkpoint
from shunt.labels import Source
from shunt.routing.decision import Decision
from shunt.routing.host import Host
from shunt.routing.judging import JudgeResult
from shunt.routing.quoting import clip
from shunt.routing.scoring import ScoringRouter, Sources, Vector, dot
from shunt.routing.turn import Turn

# The turn waits while the encoder reads this, and servers refuse inputs past their window.
_INPUT_CHARS = 1500


class PrefillRouter(ScoringRouter[Prefill]):
    sources = Sources(Source.PREFILL, Source.PREFILL_RETAINED, Source.PREFILL_FAIL_OPEN)

    def _scores_again(self, turn: Turn) -> bool:
        return super()._scores_again(turn) and not turn.passive

    async def _decide_for(self, prompt: str, turn: Turn, host: Host) -> Decision:
        config, checkpoint = self.config, self.config.trained
        if turn.passive or not checkpoint:
            return self._fail_open("The encoder is not asked about a side request or a token count")
        if not host.live:
            return JudgeResult(None).noted_on(self._fail_open("The encoder would be asked"))
        answer = await host.encode(config.encoder, encoder_input(prompt), config.judge_timeout_ms)
        result, vector = JudgeResult[None](answer.outcome), answer.vector
        if answer.outcome != "ok":
            reason = result.failure_of("encoder", "vector") + (
                answer.text and f": it {answer.text}"
            )
            return result.noted_on(self._fail_open(reason))
        if len(vector) != checkpoint.size:
            reason = (
                f"The encoder's vector has size {len(vector)}, and the checkpoint was trained on "
                f"size {checkpoint.size}"
            )
            return JudgeResult("unparseable").noted_on(self._fail_open(reason))
        columns = {target: column for column, target in enumerate(config.targets)}
        expected = expected_scores(checkpoint, vector)
        scores = self._net_of_cost(expected, checkpoint.mean_scores, columns, turn.time)
        return result.noted_on(self._best_of(scores, "Expected scores, net of cost", turn))


def encoder_input(prompt: str) -> str:
    """What the encoder reads of a prompt, both in training and in routing."""
    # With last-token pooling, even a final newline gives quite another vector.
    return clip(prompt.replace("\r\n", "\n").strip(), _INPUT_CHARS)


def expected_scores(checkpoint: Checkpoint, vector: Vector) -> list[float]:
    """For each column. A linear head can leave the range of scores on an unfamiliar prompt."""
    return [min(max(dot(head.weights, vector) + head.bias, 0), 1) for head in checkpoint.heads]
