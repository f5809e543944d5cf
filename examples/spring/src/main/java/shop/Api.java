package shop;

import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.http.HttpStatus;
import org.springframework.transaction.CannotCreateTransactionException;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;
import org.springframework.web.server.ResponseStatusException;

@RestController
class Api {
    record Quote(int cents) {}

    private final Catalog catalog;
    private final Orders orders;
    private final RestClient shipping;

    Api(Catalog catalog, Orders orders, RestClient.Builder http, @Value("${shipping.url}") String url) {
        this.catalog = catalog;
        this.orders = orders;
        this.shipping = http.baseUrl(url).build();
    }

    @GetMapping("/health")
    void health() {}

    @GetMapping("/products/{id}")
    Product product(@PathVariable long id) {
        return catalog.find(id).orElseThrow(() -> new ResponseStatusException(HttpStatus.NOT_FOUND));
    }

    /** Not transactional, so no connection is held while the quote is awaited. */
    @PostMapping("/products/{id}/orders")
    @ResponseStatus(HttpStatus.CREATED)
    Order order(@PathVariable long id) {
        var product = product(id);
        var quote = shipping.get().uri("/quote?product={id}", product.id).retrieve().body(Quote.class);
        return orders.place(product.id, quote.cents());
    }

    @ExceptionHandler
    @ResponseStatus(HttpStatus.SERVICE_UNAVAILABLE)
    void noConnection(CannotCreateTransactionException error) {
        LoggerFactory.getLogger(Api.class).error("no connection: {}", error.getMostSpecificCause().toString());
    }
}
