import anthropic
import openai
import pytest

from tests.support.llama import MODEL, llama_server


@pytest.mark.real
def test_the_converted_model_answers_in_all_three_apis():
    question = [{"role": "user", "content": "What is the capital of France?"}]
    greedy = {"model": MODEL, "extra_body": {"temperature": 0}}
    with llama_server() as url:
        claude = anthropic.Anthropic(base_url=url, api_key="dummy")
        gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy")
        message = claude.messages.create(messages=question, max_tokens=16, **greedy)
        response = gpt.responses.create(input=question, max_output_tokens=16, **greedy)
        completion = gpt.chat.completions.create(messages=question, max_tokens=16, **greedy)
    assert "Paris" in message.content[0].text
    assert "Paris" in response.output_text
    assert "Paris" in completion.choices[0].message.content
